"""A forked child has its parent's handles without their threads and programs, and would crash as it closed them."""

import ctypes
import os
import weakref

_owners: weakref.WeakSet[object] = weakref.WeakSet()


def never_close_in_a_child(owner: object) -> None:
    _owners.add(owner)


def _leak_all() -> None:
    for owner in _owners:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


os.register_at_fork(after_in_child=_leak_all)
