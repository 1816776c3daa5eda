import runpy
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_hospital(capsys):
    runpy.run_path(str(EXAMPLES / "hospital.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "p7 is admitted: ['p1: cardio-1 -> cardio-2']",
        "p6 goes home. Alert, without patients: ['ortho-1']",
        "neuro-1 leaves: "
        "['p1: neuro-1 -> neuro-2', 'p3: neuro-1 -> neuro-2', 'p5: neuro-1 -> neuro-2']",
        "cardio-1 cannot leave, since nobody in cardiology can take p4. Nothing has changed: "
        "{'ortho-1': 0, 'cardio-2': 2, 'cardio-1': 4, 'neuro-2': 4}",
        "Patients with several doctors, from SQL: 4",
    ]


def test_friends(capsys):
    runpy.run_path(str(EXAMPLES / "friends.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "Friends: {'p1': 2, 'p2': 3, 'p3': 3, 'p4': 3, 'p5': 1}",
        "Friends of p1's friends: {'p4': 2}",
        "p1 leaves p3 for p4: {'p1': 2, 'p2': 3, 'p3': 2, 'p4': 4, 'p5': 1}",
        "Friends of p1's friends: {'p3': 2, 'p5': 1}",
        "Customers who bought tea also bought: {'cups': 3, 'honey': 2, 'lemons': 1}",
        "Products in the median basket, from SQL: 2.0",
    ]


def test_webtable(capsys):
    runpy.run_path(str(EXAMPLES / "webtable.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "Pages of example.org: ['org.example.blog/', 'org.example.www/', 'org.example.www/tea']",
        "The home page on days 4, 3 and 2: ['Tea and cups', 'Tea, reopened', 'Closed']",
        "The home page as of day 2: Closed",
        "Links to the tea page from example.org: {'org.example.www/': 'our teas'}",
        "Most linked, from SQL: [('org.example.www/tea', 2, 'good tea, our teas'), "
        "('org.example.www/', 1, 'home')]",
        "Pages that changed, from SQL: [('org.example.www/', 3), ('org.example.blog/', 2)]",
    ]


def test_security_logs(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["security_logs.py"])
    runpy.run_path(str(EXAMPLES / "security_logs.py"), run_name="__main__")
    web = ["  Requests by status: [(200, 1), (304, 1), (404, 1)]", "  Bytes sent: [(5329,)]", ""]
    assert capsys.readouterr().out.splitlines() == [
        "Loaded: {'log-ins': 5, 'requests': 3, 'other lines': 0}",
        "",
        "The responder sees",
        "  Failed passwords, and their addresses: [(3, 2)]",
        "  Most failures: [('203.0.113.9', 2), ('198.51.100.7', 1)]",
        "  Accepted after failing from the same address: [('deploy', '198.51.100.7', 1)]",
        *web,
        "The trainee sees",
        "  Failed passwords, and their addresses: [(3, 0)]",
        "  Most failures: [(None, 3)]",
        "  Accepted after failing from the same address: []",
        *web,
        "Queries of the log-ins, from the audit log: [('responder', 3), ('trainee', 3)]",
    ]


def test_shop():
    lines = subprocess.check_output([sys.executable, EXAMPLES / "shop"], text=True).splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "c1 pays 21.00",
        "c2 pays 19.00",
        "c3 cannot pay, so there is no order, and the cart stays",
        "c1 pays 11.75",
        "Those who bought tea also bought: honey, cups",
        "product views in_carts revenue buyers credit",
        "honey 2 0 21.75 2 28.25",
        "tea 3 0 18.00 2 28.25",
        "cups 2 1 12.00 1 17.25",
        "lemons 1 3 0.00 0 0.00",
    ]
