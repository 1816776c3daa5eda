import com.datastax.oss.driver.api.core.*;
import com.datastax.oss.driver.api.core.cql.*;
import com.datastax.oss.driver.api.core.data.*;
import com.datastax.oss.driver.api.core.servererrors.*;
import com.datastax.oss.driver.api.core.type.UserDefinedType;
import java.math.BigDecimal;
import java.net.InetSocketAddress;
import java.time.*;
import java.util.*;

/** Prints what the Java driver gets from the server on a port, which has the given keyspace. */
public class CassandraDriver {
    public static void main(String[] arguments) {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        try (CqlSession session = CqlSession.builder().addContactPoint(address)
                .withLocalDatacenter("datacenter1").withKeyspace(arguments[1]).build()) {
            // Statements may be slow on a busy machine, where the default is two seconds.
            for (String definition : List.of("CREATE TYPE place (city text, zip int)", """
                    CREATE TABLE item (shop text, n int, price decimal, at timestamp, day date,
                        span duration, tags set<text>, sizes map<text, int>, origin frozen<place>,
                        PRIMARY KEY (shop, n)) WITH CLUSTERING ORDER BY (n DESC)""")) {
                session.execute(SimpleStatement.newInstance(definition).setTimeout(Duration.ofMinutes(1)));
            }
            var keyspace = session.getMetadata().getKeyspace(arguments[1]).orElseThrow();
            var table = keyspace.getTable("item").orElseThrow();
            table.getClusteringColumns().forEach((column, order) -> say("order", column.getName(), order));
            say("type", table.getColumn("sizes").orElseThrow().getType().asCql(true, true));
            write(session, keyspace.getUserDefinedType("place").orElseThrow());
            read(session);
            refusals(session);
        }
    }

    static void write(CqlSession session, UserDefinedType place) {
        PreparedStatement insert = session.prepare("""
            INSERT INTO item (shop, n, price, at, day, span, tags, sizes, origin)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""");
        var batch = BatchStatement.builder(BatchType.LOGGED);
        for (int n = 0; n < 7; n++) {
            batch.addStatement(insert.bind("a", n, BigDecimal.valueOf(n * 125, 2), Instant.ofEpochSecond(n),
                LocalDate.of(2024, 2, 29), CqlDuration.from("1h30m"), Set.of("y", "x"), Map.of("s", n),
                place.newValue("Oslo", n)));
        }
        batch.addStatement(SimpleStatement.newInstance("DELETE FROM item WHERE shop = ? AND n = ?", "a", 3));
        session.execute(batch.build());
        session.execute(insert.bind().setString("shop", "a").setInt("n", 6).setToNull("day"));
        say("applied", session.execute("INSERT INTO item (shop, n) VALUES (?, ?) IF NOT EXISTS", "a", 1).wasApplied());
        var replicas = session.getMetadata().getTokenMap().orElseThrow()
            .getReplicas(session.getKeyspace().orElseThrow(), insert.bind("a", 0).getRoutingKey());
        say("replicas", replicas.size());
    }

    static void read(CqlSession session) {
        Row row = session.execute("SELECT * FROM item WHERE shop = :shop AND n = :n", Map.of("n", 6, "shop", "a")).one();
        say("row", row.getBigDecimal("price"), row.getInstant("at"), row.getLocalDate("day"),
            row.getCqlDuration("span"), row.getSet("tags", String.class),
            row.getMap("sizes", String.class, Integer.class), row.getUdtValue("origin").getString("city"));
        PreparedStatement select = session.prepare("SELECT n FROM item WHERE shop = ?");
        BoundStatement paged = select.bind("a").setPageSize(4);
        say("pages", session.execute(paged).map(each -> each.getInt(0)).all());
        PagingState saved = session.execute(paged).getExecutionInfo().getSafePagingState();
        say("resumed", session.execute(paged.setPagingState(saved)).map(each -> each.getInt(0)).all());
        say("async", session.executeAsync("SELECT count(*) FROM item").toCompletableFuture().join().one().getLong(0));
    }

    static void refusals(CqlSession session) {
        for (String text : List.of("SELEKT", "SELECT nope FROM item", "CREATE TABLE item (k int PRIMARY KEY)")) {
            try {
                session.execute(text);
            } catch (QueryValidationException refusal) {
                say("refused", refusal.getClass().getSimpleName());
            }
        }
    }

    static void say(Object... words) {
        System.out.println("said " + String.join(" ", Arrays.stream(words).map(String::valueOf).toList()));
    }
}
