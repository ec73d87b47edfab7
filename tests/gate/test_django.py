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

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}})
django.setup()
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
    pass


unittest.main()
"""


def test_a_write_inside_atomic_is_refused_and_djangos_test_case_still_works(tmp_path):
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, cwd=tmp_path)
    assert "Ran 5 tests" in ran.stderr and ran.returncode == 0, ran.stderr
