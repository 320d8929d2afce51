"""A Django site for gunicorn. Each request inserts ten rows."""

import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpResponse
from django.urls import path

from flakelease.django import get_agent

settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["shop"],
    DEBUG_PROPAGATE_EXCEPTIONS=True,
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": os.environ["PGDATABASE"],
            "CONN_MAX_AGE": None,
        }
    },
    FLAKELEASE={"ENDPOINTS": os.environ["ENDPOINTS"]},
)
application = get_wsgi_application()

from shop.models import Order

with connection.schema_editor() as editor:
    editor.create_model(Order)
connection.close()

# The workers inherit an agent that is in use, and a counter that holds values.
numbers = get_agent().counter(os.environ["COUNTER"])
get_agent().next_id()
numbers.next()


def order(request):
    first, *rest = (Order(pid=os.getpid(), number=numbers.next()) for _ in range(10))
    first.save()
    Order.objects.bulk_create(rest)
    return HttpResponse()


urlpatterns = [path("", order)]
