import subprocess
import sys
from unittest import mock

import django
import pytest
from django.conf import settings
from django.core import checks, serializers
from django.core.exceptions import ImproperlyConfigured
from django.db import IntegrityError, connection, models
from django.forms import modelform_factory
from django.test.utils import CaptureQueriesContext, override_settings

import flakelease
from flakelease.django import SnowflakeField, get_agent
from servers import DEADLINE

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
)
django.setup()


class Order(models.Model):
    id = SnowflakeField(primary_key=True)
    note = models.TextField(blank=True)
    code = models.IntegerField(null=True, blank=True, unique=True, editable=False)

    class Meta:
        app_label = "tests"


class Line(models.Model):
    id = models.AutoField(primary_key=True)
    order = models.ForeignKey(Order, models.CASCADE)
    public_id = SnowflakeField(null=True, pool="lines")

    class Meta:
        app_label = "tests"


@pytest.fixture(autouse=True)
def tables():
    with connection.schema_editor() as editor:
        editor.create_model(Order)
        editor.create_model(Line)
    with override_settings(FLAKELEASE={"FAKE": True}):
        yield
    with connection.schema_editor() as editor:
        editor.delete_model(Line)
        editor.delete_model(Order)


def test_a_row_gets_its_id_at_its_first_save_in_one_query():
    order = Order()
    order.full_clean()
    assert order.pk is None and list(modelform_factory(Order, exclude=[])().fields) == ["note"]
    with CaptureQueriesContext(connection) as queries:
        order.save()
    assert [query["sql"].split()[0] for query in queries] == ["INSERT"]
    first = order.pk
    order.save()
    assert order.pk == first == Order.objects.get().pk
    assert (flakelease.parse(first).worker,) == get_agent().status().workers


def test_bulk_create_fills_keys_and_other_columns_and_keeps_given_values():
    orders = Order.objects.bulk_create([Order(id=7), *(Order() for _ in range(2000))])
    lines = Line.objects.bulk_create(Line(order=order) for order in orders)
    assert orders[0].pk == 7
    assert dict(Line.objects.values_list("order", "public_id")) == {
        order.pk: line.public_id for order, line in zip(orders, lines, strict=True)
    }
    assert (flakelease.parse(lines[0].public_id).worker,) == get_agent("lines").status().workers
    assert Line.objects.create(order=orders[0], public_id=8).public_id == 8


def test_an_upsert_gives_each_instance_the_id_of_its_row():
    old = Order.objects.create(code=1)
    upsert = {"update_conflicts": True, "unique_fields": ["code"], "update_fields": ["note"]}
    new, same = Order.objects.bulk_create([Order(code=2), Order(code=1)], **upsert)
    assert same.pk == old.pk and new.pk == Order.objects.get(code=2).pk

    line = Line.objects.create(order=old)
    upsert |= {"unique_fields": ["id"], "update_fields": ["order"]}
    (moved,) = Line.objects.bulk_create([Line(id=line.id, order=new)], **upsert)
    assert moved.public_id == line.public_id


def test_a_save_with_the_key_of_a_row_updates_it_and_keeps_its_ids():
    order = Order.objects.create()
    line = Line.objects.create(order=order)
    Order(pk=order.pk, note="changed").save()
    assert Order.objects.get().note == "changed"
    Line(pk=line.pk, order=order).save()
    assert Line.objects.get().public_id == line.public_id


def test_a_copy_cannot_store_an_id_again():
    line = Line.objects.create(order=Order.objects.create())
    line.pk, line._state.adding = None, True
    with pytest.raises(IntegrityError, match="public_id"):
        line.save()
    line.public_id = None
    line.save()
    assert len(set(Line.objects.values_list("public_id"))) == 2


def test_a_fixture_with_no_ids_gets_new_ones_and_keeps_stored_ones():
    def load(model, **row):
        (loaded,) = serializers.deserialize("python", [{"model": model, "fields": {}} | row])
        loaded.save()

    with mock.patch("django.apps.apps.get_model", {"order": Order, "line": Line}.get):
        load("order")
        order = Order.objects.get()
        load("line", pk=1, fields={"order": order.pk})
        first = Line.objects.get().public_id
        load("line", pk=1, fields={"order": order.pk})
    assert order.pk > 2**60 and first > 2**60 and Line.objects.get().public_id == first


def test_a_fake_is_logged_and_fails_the_checks_for_deployment(caplog, silent):
    def errors(deploy):
        found = checks.run_checks(tags=["security"], include_deployment_checks=deploy)
        return [message.id for message in found if message.id.startswith("flakelease")]

    get_agent()
    assert "can repeat" in caplog.text
    assert (errors(deploy=False), errors(deploy=True)) == ([], ["flakelease.E002"])
    with override_settings(FLAKELEASE={"ENDPOINTS": silent}):
        assert errors(deploy=True) == []


def test_a_halt_fails_the_save_and_writes_nothing():
    get_agent().revoke()
    with pytest.raises(flakelease.LeaseLostError):
        Order.objects.create()
    assert not Order.objects.exists()


def test_the_settings_make_a_real_agent_that_connects_at_the_first_save(cluster, pool):
    real = {"ENDPOINTS": cluster.endpoints, "POOL": pool, "HOLDER": "shop"}
    with override_settings(FLAKELEASE=real | {"CONNECT_TIMEOUT": DEADLINE}):
        assert Order.check() == [] and Order().pk is None and cluster.leases(pool) == []
        worker = flakelease.parse(Order.objects.create().pk).worker
        (lease,) = cluster.leases(pool)
        assert (lease["holder"], lease["workers"]) == ("shop", [worker])
    with override_settings(FLAKELEASE={"FAKE": True, "LAYOUT": "js53"}):
        assert Order.objects.create().pk < 2**53


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (None, "set FLAKELEASE"),
        ({}, "ENDPOINTS"),
        ({"ENDPOINT": "n1"}, "unknown key 'ENDPOINT'"),
        ({"ENDPOINTS": "n1", "TTL": "30s"}, "ttl"),
        ({"ENDPOINTS": "n1", "LAYOUT": "js53"}, "only with FAKE"),
        ({"ENDPOINTS": "n1", "FAKE": True}, "both FAKE and ENDPOINTS"),
        ({"FAKE": "false"}, "FAKE must be a bool"),
    ],
)
def test_a_bad_setting_fails_the_checks(setting, cause):
    with override_settings(FLAKELEASE=setting):
        (error,) = Order.check()
        assert error.id == "flakelease.E001" and cause in error.msg
        with pytest.raises(ImproperlyConfigured, match=cause):
            get_agent()


@pytest.mark.parametrize(
    "options",
    [{}, {"primary_key": True}, {"unique": False}, {"pool": "p", "editable": True, "blank": False}],
)
def test_a_migration_has_only_what_was_given(options):
    assert SnowflakeField(**options).deconstruct()[1:] == (
        "flakelease.django.SnowflakeField",
        [],
        options,
    )


def test_migrations_move_a_table_from_an_auto_field_and_need_no_cluster(tmp_path, silent):
    (tmp_path / "shop").mkdir()
    (tmp_path / "site_settings.py").write_text(f"""
INSTALLED_APPS = ["shop"]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}}}
FLAKELEASE = {{"ENDPOINTS": {silent!r}, "CONNECT_TIMEOUT": 3600}}
""")

    def migrate_to(field, then):
        (tmp_path / "shop/models.py").write_text(f"""
from django.db import models
from flakelease.django import SnowflakeField

class Order(models.Model):
    id = {field}(primary_key=True)
""")
        program = f"""
import django, os
from django.core.management import call_command
from django.test import override_settings

os.environ["DJANGO_SETTINGS_MODULE"] = "site_settings"
django.setup()
for command in "check", "makemigrations shop", "migrate", "makemigrations --check":
    call_command(*command.split())

from shop.models import Order
with override_settings(FLAKELEASE={{"FAKE": True}}):
    Order.objects.create()
ids = sorted(Order.objects.values_list("id", flat=True))
assert {then}, ids
"""
        command = [sys.executable, "-B", "-c", program]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=DEADLINE)

    migrate_to("models.BigAutoField", "ids == [1]")
    migrate_to("SnowflakeField", "ids[0] == 1 and ids[1] > 2**60")
    (second,) = (tmp_path / "shop/migrations").glob("0002*.py")
    assert "flakelease.django.SnowflakeField(primary_key=True" in second.read_text()
