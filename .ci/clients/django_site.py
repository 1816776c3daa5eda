"""Django's own applications, migrated, used and inspected on the database at a URL."""

import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction
from django.db.models import Count, JSONField, Model, Q
from django.db.models.functions import JSONObject, TruncMonth

url = urlsplit(sys.argv[1])
place = {"NAME": url.path[1:], "HOST": url.hostname, "PORT": url.port}
login = {"USER": url.username, "PASSWORD": url.password}
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **place, **login}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("contenttypes", "auth", "sessions")],
    USE_TZ=True,
)
django.setup()
call_command("migrate", verbosity=0)

from django.contrib.auth.models import Group, User  # noqa: E402

staff = Group.objects.create(name="staff")
users = User.objects.bulk_create(
    User(username=f"user{n}", email=f"{n}@a.example") for n in range(9)
)
staff.user_set.add(*users[:4])
try:
    with transaction.atomic():
        User.objects.create(username="user1")
except IntegrityError:
    print("refused")
print(list(Group.objects.annotate(size=Count("user")).values_list("name", "size")))
print(User.objects.filter(Q(username__iexact="USER1") | Q(email__startswith="2@")).count())
months = User.objects.annotate(month=TruncMonth("date_joined")).values("month")
print([each["count"] for each in months.annotate(count=Count("id"))])
with transaction.atomic():
    print(User.objects.select_for_update().filter(groups=staff).update(is_staff=True))
print(User.objects.update_or_create(username="user8", defaults={"last_name": "Eight"})[1])
print(User.objects.filter(is_staff=True).delete())
call_command("inspectdb", "auth_user", "auth_user_groups", "auth_permission", "django_session")


class Note(Model):
    body = JSONField()

    class Meta:
        app_label = "notes"


with connection.schema_editor() as editor:
    editor.create_model(Note)
Note.objects.bulk_create([Note(body={"n": 10}), Note(body={"n": 2, "f": 1.0, "o": {"y": [1, 2]}})])
for lookup in ({"body__n__gt": 3}, {"body__f": 1}, {"body__o": {"y": [1, 2]}}, {"body": {"n": 10}}):
    print(list(Note.objects.filter(**lookup).values_list("id")))
print(list(Note.objects.order_by("body__n").values_list(JSONObject(n="body__n"))))
with connection.schema_editor() as editor:
    editor.delete_model(Note)
call_command("migrate", "auth", "zero", verbosity=0)
