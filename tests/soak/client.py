"""One client of the soak test, which outlives the servers, and its ledger of what it was told.

A client owns a few *slots*. A slot is one cell, or two that only ever change in one transaction.
Every value is written once, so what a read finds names the write that it came from.
"""

import random
import time
import traceback
from collections import Counter
from contextlib import suppress

from tests.proof.drivers import PATIENCE, Refused
from tests.soak.chores import CHORES
from tests.soak.relay import REPLY, REQUEST, Relay


class Wrong(Exception):
    """The server gave a wrong answer, which no lost connection excuses."""


class Vanished(Exception):
    pass


class _Abandoned(Exception):
    pass


class Slot:
    def __init__(self, cells):
        self.cells = cells
        self.acknowledged = None
        self.in_doubt = set()
        """The values of unanswered writes. Each may land at any time until its server is dead."""
        self.refused = set()

    def judge(self, found):
        """`found` has the value of each cell."""
        if len(set(found)) > 1:
            raise Wrong(f"half a commit in {self.cells}: {[_short(each) for each in found]}")
        value = found[0]
        if value in self.refused:
            raise Wrong(f"{self.cells} kept {_short(value)}, which was refused")
        if value != self.acknowledged and value not in self.in_doubt:
            told = _short(self.acknowledged)
            raise Wrong(f"lost {told}, which was acknowledged: {self.cells} has {_short(value)}")
        self.acknowledged = value


class Client:
    def __init__(self, number, kind, *, drops, pause, rows):
        """If it `drops`, it often vanishes. It rests for about `pause` seconds between steps."""
        self.name, self.pause, self.rows = f"c{number}", pause, rows
        self.draw = random.Random(number)
        self.done = Counter()
        self.faults = []
        self.driver = self._relay = self._life = None
        self._kind, self._drops, self._words, self._began = kind, drops, 0, 0
        one, other = kind.writes[0], kind.writes[-1]
        self.slots = [Slot([(one, f"{self.name}:{n}")]) for n in "ab"]
        self.slots += [
            Slot([(one, f"{self.name}:{n}1"), (other, f"{self.name}:{n}2")]) for n in "cd"
        ]
        self._weights = {Client.write: 55, Client.be_refused: 10, Client.read: 35, **CHORES[kind]}

    def run(self, life):
        """Work until the server is killed."""
        self._life = life
        while not life.is_over.is_set():
            try:
                self.rest()
                self._work(life.ports[self._kind.scheme])
            except Exception as error:
                is_cut = self._relay is not None and self._relay.is_cut
                if isinstance(error, Wrong) or not (is_cut or life.is_over.is_set()):
                    said = "".join(traceback.format_exception(error, limit=-3))
                    self.faults.append(str(error) if isinstance(error, Wrong) else said)
                    return
                self.done["vanish"] += is_cut
            finally:
                if self._relay is not None:
                    self._relay.cut()
                with suppress(Exception):
                    self.driver.close()

    def _work(self, port):
        if self._drops:
            self._relay = Relay(port, resets=self.draw.random() < 0.5)
        with self._life.door:
            self._stop_if_over()
            self.driver = self._kind(self._relay.port if self._drops else port)
            self.read()
        while True:
            self.rest()
            [step] = self.draw.choices(list(self._weights), self._weights.values())
            if self.pause < 1:  # A quick run must come to the rare steps too.
                step = min(self._weights, key=lambda each: self.done[each.__name__])
            if self._drops and self.draw.random() < 0.15:
                self._relay.cut_within(self.draw.choice([REQUEST, REPLY]))
            self._began = time.monotonic()
            step(self)
            self.done[step.__name__] += 1

    def audit(self, stored):
        """Judge the cells that a dead server left, after which nothing is in doubt."""
        for slot in self.slots:
            try:
                slot.judge([stored.get(cell) for cell in slot.cells])
            except Wrong as error:
                self.faults.append(str(error))
            slot.in_doubt.clear()

    # The ledger's steps

    def write(self):
        slot, value = self.draw.choice(self.slots), self._new_value()
        if self.draw.random() < 0.2:
            value = None
        was_in_doubt = value in slot.in_doubt
        slot.in_doubt.add(value)
        try:
            if len(slot.cells) == 1:
                self.driver.put(*slot.cells[0], value)
            else:
                self._in_transaction(slot, value, lambda: None)
            slot.acknowledged = value
        except Refused:
            self.done["conflict"] += 1
        if not was_in_doubt:
            slot.in_doubt.remove(value)

    def be_refused(self):
        slot, value = self.draw.choice(self.slots), self._new_value()
        slot.refused.add(value)
        with suppress(Refused, _Abandoned):
            self._in_transaction(slot, value, self.draw.choice([self.driver.spoil, _abandon]))
            raise Wrong(f"a bad transaction on {slot.cells} was acknowledged")

    def read(self):
        slot = self.draw.choice(self.slots)
        found = [self.driver.get(*cell) for cell in slot.cells]
        for value in found if slot.in_doubt else ():  # It may land between the two reads.
            slot.judge([value])
        slot.judge(found[-1:] if slot.in_doubt else found)

    def _in_transaction(self, slot, value, last_step):
        with self.driver.transaction():
            self.driver.get(*slot.cells[0])
            for cell in slot.cells:
                self.driver.put(*cell, value)
            if self.draw.random() < 0.1:
                self.rest()
            self.may_vanish()
            last_step()

    def _new_value(self):
        return self.new_word() + "." * self.draw.choice([9, 9, 9, 200, 3000])

    # For chores

    def new_word(self):
        self._words += 1
        return f"{self.name}w{self._words}."

    def rest(self):
        self._life.is_over.wait(self.draw.uniform(0, 2 * self.pause))
        self._stop_if_over()

    def may_vanish(self):
        if self._drops and self.draw.random() < 0.4:
            self._relay.cut()
            raise Vanished

    def is_late(self):
        return time.monotonic() > self._began + PATIENCE

    def _stop_if_over(self):
        if self._life.is_over.is_set():
            raise Vanished


def _abandon():
    raise _Abandoned


def _short(value):
    return value and value.rstrip(".")
