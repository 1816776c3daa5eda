"""Text that several languages spell alike."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetdb.core.spelling import java_text


@pytest.mark.parametrize(
    "text", ["-0.0", "0.001", "9.9E-4", "9999999.0", "1.0E7", "-1.25E21", "9.9E-324", "-Infinity"]
)
def test_a_double_is_spelled_as_in_java(text):
    assert java_text(float(text)) == text


@given(st.floats())
def test_its_spelling_reads_back(number):
    assert float(java_text(number)) == number or math.isnan(number)


def test_every_language_spells_the_least_double_alike(db):
    assert db.cypher("RETURN toString(5e-324)").fetchall() == [("4.9E-324",)]
    assert db.sql("SELECT CAST(5e-324 AS STRING)", dialect="hive").fetchall() == [("4.9E-324",)]
