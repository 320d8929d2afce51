"""A model field for Django, and the agents that the setting FLAKELEASE describes.

    FLAKELEASE = {"ENDPOINTS": ["http://127.0.0.1:7400"], "HOLDER": "shop"}

    class Order(models.Model):
        id = SnowflakeField(primary_key=True)

The keys are Agent's arguments in capitals. For tests, {"FAKE": True} gives a FakeAgent instead, in
the layout that "LAYOUT" names. It cannot be combined with "ENDPOINTS".
"""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import connection, models
from django.dispatch import receiver

from . import _arguments
from ._agent import Agent
from .testing import FakeAgent

__all__ = ["SnowflakeField", "get_agent"]

_KEYS = {*inspect.signature(Agent.__init__).parameters, "fake", "layout"} - {"self", "lazy"}
_FIELD_DEFAULTS: dict[str, Any] = {"blank": True, "editable": False, "unique": True}
_FAKE_IS_UNSAFE = "FLAKELEASE has FAKE, so IDs and counters can repeat: use it only in tests"

_agents: dict[str, Agent] = {}


def get_agent(pool: str | None = None) -> Agent:
    """Return the agent for a pool, or for the one in the settings. It connects at first use.

    Raises ImproperlyConfigured if the setting FLAKELEASE is missing or wrong.
    """
    options = getattr(settings, "FLAKELEASE", None)
    if not isinstance(options, Mapping):
        raise ImproperlyConfigured(
            'set FLAKELEASE = {"ENDPOINTS": ["http://127.0.0.1:7400"]}, or {"FAKE": True} in tests'
        )
    name = options.get("POOL", "default") if pool is None else pool
    try:
        name = _arguments.text("pool", name)
        # If two threads race, the loser's agent is dropped before it has started.
        return _agents.get(name) or _agents.setdefault(name, _new_agent(options, name))
    except (TypeError, ValueError) as error:
        raise ImproperlyConfigured(f"FLAKELEASE: {error}") from error


def _new_agent(options: Mapping[str, Any], pool: str) -> Agent:
    known = sorted(key.upper() for key in _KEYS)
    if unknown := [key for key in options if key not in known]:
        raise ValueError(f"unknown key {unknown[0]!r}: use {', '.join(known)}")
    arguments = {key.lower(): value for key, value in options.items()}
    arguments["pool"] = pool
    layout = arguments.pop("layout", "twitter")
    if _arguments.switch("FAKE", arguments.pop("fake", False)):
        if "ENDPOINTS" in options:
            raise ValueError("it has both FAKE and ENDPOINTS: keep FAKE only in tests, and alone")
        fake = FakeAgent(layout, clock=arguments.get("clock"), pool=pool)
        logging.getLogger("flakelease").warning(_FAKE_IS_UNSAFE)
        return fake
    if "LAYOUT" in options:
        raise ValueError("LAYOUT goes only with FAKE, since a real pool has its own")
    if "ENDPOINTS" not in options:
        raise ValueError("it needs ENDPOINTS, or FAKE in tests")
    return Agent(**arguments, lazy=True)


@receiver(setting_changed)
def _forget_agents(*, setting: str, **_others: object) -> None:
    """Each agent releases its lease once nobody holds it."""
    if setting == "FLAKELEASE":
        _agents.clear()


@checks.register(checks.Tags.security, deploy=True)
def _check_not_fake(**_others: object) -> list[checks.CheckMessage]:
    options = getattr(settings, "FLAKELEASE", None)
    is_fake = isinstance(options, Mapping) and options.get("FAKE")
    return [checks.Error(_FAKE_IS_UNSAFE, id="flakelease.E002")] if is_fake else []


if TYPE_CHECKING:
    _BigIntegerField = models.BigIntegerField[int | None, int]
else:
    _BigIntegerField = models.BigIntegerField


class SnowflakeField(_BigIntegerField):
    """A BIGINT that gets an ID when its row is first saved, unless it has a value by then.

    Minting at that time, and not in a default, keeps forms, checks and migrations away from the
    cluster. It also means that an instance which is made before a fork carries no ID into it.

    It is unique unless you say otherwise, so a copied instance cannot store its ID again.
    pool replaces the one in the settings. A save raises MintError while the agent is halted.
    """

    description = "Snowflake ID"

    def __init__(self, *args: Any, pool: str | None = None, **kwargs: Any) -> None:
        self.pool = pool
        super().__init__(*args, **(_FIELD_DEFAULTS | kwargs))

    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        name, path, args, kwargs = super().deconstruct()
        for key, default in _FIELD_DEFAULTS.items():
            kwargs.pop(key, None)
            if getattr(self, key) != default:
                kwargs[key] = getattr(self, key)
        if self.pool is not None:
            kwargs["pool"] = self.pool
        return name, path, args, kwargs

    @property
    def non_db_attrs(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*super().non_db_attrs, "pool")

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        messages = super().check(**kwargs)
        try:
            get_agent(self.pool)
        except ImproperlyConfigured as error:
            messages.append(checks.Error(str(error), obj=self, id="flakelease.E001"))
        return messages

    @property
    def db_returning(self) -> bool:
        """After an upsert, the instance must have the ID of the row that was there already.

        Django reads a key back only if the instance had none, so the key is minted in pre_save().
        """
        return bool(connection.features.can_return_columns_from_insert)

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        if getattr(model_instance, self.attname) is None:
            if not add:
                # An instance that does not know its row's ID must not erase it.
                return models.F(self.attname)
            setattr(model_instance, self.attname, get_agent(self.pool).next_id())
        return super().pre_save(model_instance, add)


@receiver(models.signals.pre_save)
def _fill_raw_save(*, instance: models.Model, raw: bool, using: str, **_others: object) -> None:
    """A raw save, as by loaddata, skips the fields' pre_save(), and writes only one table."""
    if not raw:
        return
    model = instance._meta.concrete_model or type(instance)
    for field in model._meta.local_concrete_fields:
        if isinstance(field, SnowflakeField) and getattr(instance, field.attname) is None:
            row = model._base_manager.using(using).filter(pk=instance.pk)
            stored = row.values_list(field.attname, flat=True).first()
            value = get_agent(field.pool).next_id() if stored is None else stored
            setattr(instance, field.attname, value)
