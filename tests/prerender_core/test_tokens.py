import errno
import os

import pytest

from prerender_core.errors import OperatorError
from prerender_core.tokens import TOKEN_VARIABLE, ensure_token


def test_a_full_disk_keeps_an_old_token_and_is_named_for_a_new_one(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    token = ensure_token(tmp_path)
    monkeypatch.setattr(os, "link", no_space)
    assert ensure_token(tmp_path) == token
    with pytest.raises(OperatorError, match="No space left"):
        ensure_token(tmp_path / "new")
