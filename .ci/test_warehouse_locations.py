"""Hive tables on an S3 server and on a real HDFS, both on loopback."""

import itertools
import os
import socket
import tracemalloc

import pytest
from moto.server import ThreadedMotoServer

import facetdb
from facetdb.models.warehouse import places
from facetdb.models.warehouse.systems import s3, webhdfs
from tests import hadoops

pytestmark = pytest.mark.xdist_group("locations")

_numbers = itertools.count()


def aim_s3_at(patch, port):
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        patch.delenv(name)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        patch.setenv(f"AWS_{name}", value)
    s3._Files.clear_instance_cache()


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def bucket(moto, monkeypatch):
    aim_s3_at(monkeypatch, moto)
    s3._Files().mkdir(name := f"bucket-{next(_numbers)}")
    return f"s3://{name}"


@pytest.fixture(scope="module")
def cluster():
    with hadoops.Hdfs() as started:
        yield started


@pytest.fixture
def hdfs(cluster):
    return f"{cluster.url}/{next(_numbers)}"


@pytest.fixture(params=["bucket", "hdfs"])
def root(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def db(tmp_path):
    with facetdb.open(tmp_path / "db.facet") as opened:
        yield opened


def hive(db, text):
    return sorted(db.sql(text, dialect="hive").fetchall(), key=repr)


def put(db, location, data):
    with places.writing(db._store, location) as stream:
        stream.write(data)


def listed(db, folder, hidden=False):
    found = places.listing(db._store, folder, hidden=hidden)
    return sorted(name.removeprefix(f"{folder}/") for name in found)


@pytest.mark.parametrize("stored", ["PARQUET", "ORC"])
def test_a_managed_table(db, root, stored, tmp_path):
    hive(db, f"ALTER DATABASE default SET LOCATION '{root}/main.db'")
    hive(db, f"CREATE TABLE t (n INT) PARTITIONED BY (p STRING) STORED AS {stored}")
    hive(db, "INSERT INTO t PARTITION (p) VALUES (1, 'a'), (2, '../é +*?#%')")
    with pytest.raises(facetdb.Error, match="too long"):
        hive(db, f"INSERT OVERWRITE TABLE t PARTITION (p) VALUES (5, 'a'), (6, '{'x' * 300}')")
    hive(db, "INSERT OVERWRITE TABLE t PARTITION (p = 'a') VALUES (3)")
    assert hive(db, "SELECT * FROM t") == (rows := [(2, "../é +*?#%"), (3, "a")])
    folders = [name.split("/")[0] for name in listed(db, f"{root}/main.db/t")]
    assert folders == ["p=..%2Fé +%2A%3F%23%25", "p=a"]
    assert db.backup(tmp_path / "b.facet").files == 2
    hive(db, "DROP TABLE t")
    assert listed(db, root, hidden=True) == []
    with facetdb.open(tmp_path / "b.facet") as copy:
        assert hive(copy, "SELECT * FROM t") == rows


def test_an_external_table(db, root, tmp_path):
    put(db, f"{root}/e/p=a/theirs[1]", b"1\n")
    put(db, f"{root}/e/p=a/_SUCCESS", b"")
    put(db, f"{root}/e2/p=b/other", b"9\n")
    put(db, f"{root}/incoming/new", b"2\n")
    (tmp_path / "local").write_text("3\n")
    hive(db, f"CREATE EXTERNAL TABLE e (n INT) PARTITIONED BY (p STRING) LOCATION '{root}/e'")
    hive(db, "MSCK REPAIR TABLE e")
    hive(db, f"LOAD DATA INPATH '{root}/incoming/n*' INTO TABLE e PARTITION (p = 'b')")
    hive(db, f"LOAD DATA LOCAL INPATH '{tmp_path}/local' INTO TABLE e PARTITION (p = 'b')")
    assert hive(db, "SELECT * FROM e") == [(1, "a"), (2, "b"), (3, "b")]
    assert listed(db, f"{root}/incoming", hidden=True) == []
    hive(db, "INSERT OVERWRITE TABLE e PARTITION (p = 'a') VALUES (4)")
    assert hive(db, "SELECT n FROM e") == [(2,), (3,), (4,)]
    before = listed(db, f"{root}/e")
    hive(db, "DROP TABLE e")
    assert len(before) == 3
    assert listed(db, f"{root}/e") == before


def test_open_uploads_hold_no_memory(db, bucket):
    uploads = [places.writing(db._store, f"{bucket}/{n}") for n in range(20)]
    tracemalloc.start()
    for upload in uploads:
        upload.__enter__().write(bytes(4 << 20))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    for upload in uploads:
        upload.gen.close()
    assert held < 8 << 20
    assert listed(db, bucket) == []


def test_a_missing_bucket_is_no_empty_table(db, bucket):
    hive(db, f"CREATE EXTERNAL TABLE e (n INT) LOCATION '{bucket}/new'")
    assert hive(db, "SELECT * FROM e") == []
    s3._Files().rmdir(bucket.removeprefix("s3://"))
    with pytest.raises(facetdb.StorageError, match="no bucket named"):
        hive(db, "SELECT * FROM e")


@pytest.mark.parametrize("is_silent", [False, True])
@pytest.mark.parametrize("scheme", ["s3", "webhdfs"])
def test_a_server_that_does_not_answer_is_an_error(db, monkeypatch, scheme, is_silent):
    monkeypatch.setattr(webhdfs, "ANSWER_SECONDS", 0.3)
    monkeypatch.setattr(s3._Files, "read_timeout", 0.3)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        is_silent and server.listen()
        aim_s3_at(monkeypatch, port := server.getsockname()[1])
        host = "bucket" if scheme == "s3" else f"127.0.0.1:{port}"
        hive(db, f"CREATE EXTERNAL TABLE e (n INT) LOCATION '{scheme}://{host}/e'")
        with pytest.raises(facetdb.StorageError, match=f"cannot list {scheme}://{host}/e"):
            hive(db, "SELECT * FROM e")


def test_hdfs_urls_are_pointed_to_webhdfs(db):
    with pytest.raises(facetdb.Unsupported, match="webhdfs://HOST:9870"):
        hive(db, "CREATE EXTERNAL TABLE e (n INT) LOCATION 'hdfs://127.0.0.1:1/e'")


def test_a_read_survives_the_loss_of_a_data_node(db, cluster, hdfs, monkeypatch):
    """It comes last, since it leaves the cluster without one."""
    count = 2_000_000
    put(db, f"{hdfs}/big", "".join(f"{n}\n" for n in range(count)).encode())
    hive(db, f"CREATE EXTERNAL TABLE e (n BIGINT) LOCATION '{hdfs}'")
    fetch, starts = webhdfs._Reader._fetch_range, []

    def fatally(reader, start, end):
        starts.append(start)
        if start:
            cluster.data_nodes[0].kill()
            cluster.data_nodes[0].wait()
        return fetch(reader, start, end)

    monkeypatch.setattr(webhdfs._Reader, "_fetch_range", fatally)
    for _ in range(3):
        assert hive(db, "SELECT count(*), sum(n) FROM e") == [(count, count * (count - 1) // 2)]
    assert len(set(starts)) > 2
    cluster.data_nodes[1].kill()
    monkeypatch.setattr(webhdfs, "RETRY_SECONDS", 0.5)
    with pytest.raises(facetdb.StorageError, match="no data node gave"):
        hive(db, "SELECT count(*) FROM e")
