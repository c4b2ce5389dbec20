import pytest

from steelyard.training.coroutines import Coroutine


def test_requests_replies_and_exceptions_pass_between_the_threads():
    replies = []

    def record_replies():
        replies.append(coroutine.suspend("first"))
        coroutine.suspend("second")

    coroutine = Coroutine(record_replies)
    coroutine.start()
    assert (coroutine.request, replies) == ("first", [])
    coroutine.resume(1)
    assert (coroutine.request, replies) == ("second", [1])
    with pytest.raises(KeyError):
        coroutine.resume(KeyError())
    assert coroutine.request is None
