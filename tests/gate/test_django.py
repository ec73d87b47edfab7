"""A write never joins a Django transaction that could undo it, and no action gets a dead connection."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import asyncio
import unittest

import django
from django.conf import settings

databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}}
settings.configure(DATABASES=databases, INSTALLED_APPS=["django.contrib.contenttypes"])
django.setup()
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django.test import SimpleTestCase, TestCase

from mentorgraph import DefinitionError, Mentor, User, action
from mentorgraph.testing import ScriptedModel, call


class Payments:
    def setUp(self):
        self.paid, self.model, self.user = [], ScriptedModel(), User("lee")

        def pay() -> None:
            with transaction.atomic():
                self.paid.append(1)

        tip = action(pay, name="tip", description="Tip", requires_confirmation=False)
        self.mentor = Mentor(self.model, actions=[action(pay, description="Pay"), tip])
        self.chat = self.mentor.chat(self.user)

    def refused(self):
        return self.assertRaisesRegex(DefinitionError, "non_atomic_requests")

    def test_an_approval_is_refused_and_can_be_given_again_outside(self):
        self.model.add(call("pay"), "Paid.")
        pending = self.chat.send("Pay").pending
        for approve in (self.chat.approve, lambda id: list(self.chat.stream(approve=id))):
            with self.refused(), transaction.atomic():
                approve(pending.id)
        self.assertEqual((self.paid, self.chat.approve(pending.id).text, self.paid), ([1], "Paid.", [1]))

    def test_an_unconfirmed_write_is_refused_before_its_claim(self):
        self.model.add(call("tip"))
        for attempt in (lambda: self.chat.send("Tip"), lambda: self.mentor.run(self.user, "tip")):
            with self.refused(), transaction.atomic():
                attempt()
        self.assertEqual((self.paid, self.mentor.audit()), ([], []))


class InProduction(Payments, SimpleTestCase):
    databases = {"default"}

    def test_a_connection_that_has_broken_is_not_used_by_the_next_action(self):
        def count() -> int:
            value = connection.cursor().execute("SELECT 1").fetchone()[0]
            connection.connection.close()  # as a restart of the database would
            return value

        mentor = Mentor(actions=[action(count, description="Count", read_only=True)])
        self.assertEqual([asyncio.run(mentor.arun(self.user, "count")).result for _ in range(8)], [1] * 8)


class InDjangosOwnTestCase(Payments, TestCase):
    def test_reads_see_the_rows_of_the_tests_transaction(self):
        ContentType.objects.create(app_label="shop", model="order")
        self.model.add([call("count_rows"), call("count_rows")], "One.")
        Mentor(self.model, actions=[count_rows]).chat(self.user).send("How many?")
        self.assertEqual([message.text for message in self.model.requests[-1].messages[-2:]], ["1", "1"])


@action(read_only=True, description="Count")
def count_rows() -> int:
    return ContentType.objects.count()


with connection.schema_editor() as editor:
    editor.create_model(ContentType)
unittest.main()
"""


def test_a_write_inside_atomic_is_refused_and_djangos_test_case_still_works(tmp_path):
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, cwd=tmp_path)
    assert "Ran 6 tests" in ran.stderr and ran.returncode == 0, ran.stderr
