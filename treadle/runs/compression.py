"""The compression of a stored batch of events, in which every piece of a reply repeats the same metadata."""

import zlib

from treadle.runs.sse import EVENT_SEPARATOR

# A batch is often two or three pieces, too few to learn the repeats from, so zlib is given them beforehand.
# Stored batches cannot be read without these exact bytes. Never edit them.
_DICTIONARY = (
    b'event: metadata\ndata: {"run_id":"","thread_id":"","attempt":1}\n\nevent: values\ndata: {"messages":[{"content":'
    b'"","additional_kwargs":{"reasoning_content":""},"response_metadata":{"finish_reason":"stop",'
    b'"normalized_finish_reason":"tool_call","model_name":"","usage_metadata":{"input_tokens":0,"output_tokens":0,'
    b'"total_tokens":0,"input_token_details":{"cache_read":0},"output_token_details":{}},"tool_call_id":"call_",'
    b'"artifact":null,"status":"success"},"args":"","index":0,"type":"tool_call_chunk"}],"chunk_position":"last"},'
    b'"langgraph_node":"tools","langgraph_triggers":["__pregel_push"],"langgraph_path":["__pregel_push",0,false],'
    b'event: custom\ndata: {"message":"\n\nevent: messages\ndata: [{"content":"","additional_kwargs":{},'
    b'"response_metadata":{"model_provider":"deepseek"},"type":"AIMessageChunk","name":null,"id":"lc_run--",'
    b'"tool_calls":[],"invalid_tool_calls":[],"usage_metadata":null,"tool_call_chunks":[],"chunk_position":null},'
    b'{"ls_integration":"langchain_chat_model","run_id":"","thread_id":"","langgraph_step":1,"langgraph_node":"model",'
    b'"langgraph_triggers":["branch:to:model"],"langgraph_path":["__pregel_pull","model"],"langgraph_checkpoint_ns":'
    b'"model:","checkpoint_ns":"model:","treadle_reply_of":"","ls_provider":"deepseek","ls_model_name":'
    b'"deepseek-flash","ls_model_type":"chat","ls_temperature":null,"lc_versions":{"langchain-core":"1.9.6",'
    b'"langchain":"1.7.1","langchain-openai":"1.8.11","langchain-deepseek":"1.2.1"}}]\n\n'
)


def compress(events: list[bytes]) -> bytes:
    compressor = zlib.compressobj(level=4, zdict=_DICTIONARY)
    return compressor.compress(EVENT_SEPARATOR.join(events)) + compressor.flush()


def decompress(batch: bytes) -> list[bytes]:
    return zlib.decompressobj(zdict=_DICTIONARY).decompress(batch).split(EVENT_SEPARATOR)
