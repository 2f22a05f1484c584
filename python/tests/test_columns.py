import cordon
import pytest
from cordon._columns import bind


def record(**fields):
    return {"type": "object", "properties": fields}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
PLACE = record(**{"post-code": TEXT})
INPUT = record(to=PLACE, via={"anyOf": [PLACE, {"type": "null"}]}, grams=NUMBER)
WANT = {"to": {"post-code": "N1"}, "via": None, "grams": 5}


@pytest.mark.parametrize(
    "row",
    [
        {"to.post-code": "N1", "grams": 5},
        {"TO_POST_CODE": "N1", "Grams": 5.0, "other": 1, "via.some.postCode": None},
        {"to": {"post-code": "N1"}, "grams": 5, "via": None},
        {"to": '{"post-code": "N1"}', "grams": 5},
        {"to": 7, "to.Post Code": "N1", "grams": 5},
    ],
)
def test_spellings(row):
    assert repr(bind(INPUT, list(row)).value(row)) == repr(WANT)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        (["postcode", "grams"], "could be to.post-code or via.post-code"),
        (["to", "grams", "GRAMS"], "both give grams"),
        (["grams"], "no column for to.post-code"),
    ],
)
def test_refusals(columns, words):
    with pytest.raises(cordon.InputError, match=words):
        bind(INPUT, columns)
