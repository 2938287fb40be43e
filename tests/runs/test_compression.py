"""How a run's events are stored."""

import base64

from treadle.runs.compression import compress, decompress

PIECE = (
    'event: messages\ndata: [{"content":"你好","additional_kwargs":{},'
    '"response_metadata":{"model_provider":"deepseek"}}]'
).encode()
METADATA = b'event: metadata\ndata: {"run_id":"1","thread_id":"2","attempt":1}'
STORED = "eH3a2fUig2cBXCUzyBDkSDZSwl4248tET/YueLp0L0gjdbJSbSwA3SRB3g=="


def test_a_batch_that_was_stored_still_opens():
    assert decompress(base64.b64decode(STORED)) == [METADATA, PIECE]


def test_a_short_batch_is_stored_in_under_half_its_size():
    compressed = compress([METADATA, PIECE])

    assert decompress(compressed) == [METADATA, PIECE]
    assert len(compressed) < len(METADATA + PIECE) / 2
