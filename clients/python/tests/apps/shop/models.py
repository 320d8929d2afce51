from django.db import models

from flakelease.django import SnowflakeField


class Order(models.Model):
    id = SnowflakeField(primary_key=True)
    pid = models.IntegerField()
    number = models.BigIntegerField(unique=True)

    class Meta:
        db_table = "orders"
