import json
import pickle
from datetime import datetime, timedelta, timezone

import pytest

import flakelease
from flakelease import Layout
from servers import ROOT

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MS = timedelta(milliseconds=1)
CAUSES = {"not_a_number": "decimal digits", "out_of_range": "run from", "too_wide": "more bits"}


def vectors(op):
    lines = (ROOT / "clients/traces/vectors.jsonl").read_text().splitlines()
    found = [line for line in map(json.loads, lines) if line["op"] == op]
    assert len(found) > 10
    return found


def layout_of(text):
    if not text.startswith("{"):
        return Layout(text)
    wire = json.loads(text)
    origin = EPOCH + wire["origin_ms"] * MS if "origin_ms" in wire else None
    return Layout(wire["fields"], tick=wire["tick_ms"] * MS, origin=origin)


@pytest.mark.parametrize("vector", vectors("layout"))
def test_a_layout_is_read_as_the_rust_agent_reads_it(vector):
    expected = vector["out"]
    if "error" in expected:
        with pytest.raises(ValueError, match=r"layout|tick|origin"):
            layout_of(vector["layout"])
        return
    layout = layout_of(vector["layout"])
    assert (layout.fields, layout.tick) == (expected["fields"], expected["tick_ms"] * MS)
    assert layout.origin == EPOCH + expected["origin_ms"] * MS
    assert layout._layout.end_ms() == int(expected["end_ms"])
    assert pickle.loads(pickle.dumps(layout)) == layout


@pytest.mark.parametrize("vector", vectors("decode"))
def test_an_id_is_read_as_the_rust_agent_reads_it(vector):
    layout, expected = layout_of(vector["layout"]), vector["out"]
    if "error" in expected:
        with pytest.raises(ValueError, match=CAUSES[expected["error"]]):
            layout.parse(vector["id"])
        return
    parts = flakelease.Parts(int(expected["time_ms"]), expected["worker"], expected["sequence"])
    assert layout.parse(vector["id"]) == flakelease.parse(int(vector["id"]), layout) == parts


def test_a_published_id_has_its_time():
    time = flakelease.parse(175928847299117063, "discord").time
    assert time.isoformat() == "2016-04-30T11:18:25.796000+00:00"
    assert Layout("discord").end.year == 2084


@pytest.mark.parametrize("id", [1.05e18, None, True, b"1"])
def test_what_is_not_an_int_or_a_str_is_refused(id):
    with pytest.raises(TypeError, match="an ID must be"):
        flakelease.parse(id)


def test_a_span_of_time_is_a_range_of_ids():
    start, stop = (datetime(2026, month, 1, tzinfo=timezone.utc) for month in (1, 2))
    assert Layout().id_range(start, stop) == range(2006515713438646272, 2017749737272246272)
    assert len(Layout().id_range(start, start + MS / 2)) == 2**22
    with pytest.raises(ValueError, match="empty"):
        Layout().id_range(start + MS / 2, start + MS / 4)
    with pytest.raises(ValueError, match="time zone"):
        Layout().id_range(start.replace(tzinfo=None), stop)
