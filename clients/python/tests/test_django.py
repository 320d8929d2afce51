import subprocess
import sys

import django
import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, models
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

    class Meta:
        app_label = "tests"


class Line(models.Model):
    id = models.AutoField(primary_key=True)
    order = models.ForeignKey(Order, models.CASCADE)
    public_id = SnowflakeField(unique=True, pool="lines")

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
    with override_settings(FLAKELEASE=real | {"FAKE": True, "LAYOUT": "js53"}):
        assert Order.objects.create().pk < 2**53


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (None, "set FLAKELEASE"),
        ({}, "ENDPOINTS"),
        ({"ENDPOINT": "n1"}, "unknown key 'ENDPOINT'"),
        ({"ENDPOINTS": "n1", "TTL": "30s"}, "ttl"),
        ({"ENDPOINTS": "n1", "LAYOUT": "js53"}, "only with FAKE"),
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
    "options", [{}, {"primary_key": True}, {"pool": "p", "editable": True, "blank": False}]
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
