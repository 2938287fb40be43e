"""The libraries that have contracts."""

TESTED_VERSIONS = {
    "langchain": "1.7.1",
    "langchain-core": "1.9.6",
    "langchain-deepseek": "1.2.1",
    "langchain-openai": "1.8.11",
    "langgraph": "1.3.6",
    "langgraph-checkpoint": "4.4.2",
    "langgraph-checkpoint-postgres": "3.2.0",
    "langgraph-sdk": "0.4.17",
    "langsmith": "0.18.3",
    "openai": "3.76.1",
    "procrastinate": "3.10.0",
    "psycopg": "3.3.11",
}
"""What a broken contract tells people to install. These are the versions in `constraints.txt`."""

PRIVATE_NAMES = {
    "langchain": ["langchain.chat_models.base:_ConfigurableModel"],
    "langchain-core": ["langchain_core._api:suppress_langchain_beta_warning"],
    "langgraph": [
        "langgraph._internal._config:ensure_config",
        "langgraph._internal._constants:CONFIG_KEY_CHECKPOINTER",
        "langgraph._internal._constants:CONFIG_KEY_DURABILITY",
        "langgraph._internal._constants:CONFIG_KEY_READ",
        "langgraph._internal._constants:CONFIG_KEY_RESUMING",
        "langgraph._internal._constants:CONFIG_KEY_RUNTIME",
        "langgraph._internal._constants:CONFIG_KEY_STREAM",
        "langgraph._internal._constants:CONFIG_KEY_TASK_ID",
        "langgraph._internal._constants:ERROR",
        "langgraph._internal._constants:INTERRUPT",
        "langgraph._internal._constants:NO_WRITES",
        "langgraph._internal._constants:NS_END",
        "langgraph._internal._constants:NS_SEP",
        "langgraph._internal._constants:TASKS",
        "langgraph.graph.message:_messages_delta_reducer",
        "langgraph.pregel._checkpoint:achannels_from_checkpoint",
        "langgraph.pregel._checkpoint:uuid6",
        "langgraph.pregel._executor:AsyncBackgroundExecutor.submit",
        "langgraph.pregel._executor:BackgroundExecutor.submit",
        "langgraph.pregel._loop:AsyncPregelLoop.aaccept_push",
        "langgraph.pregel._loop:PregelLoop._put_checkpoint",
        "langgraph.pregel._loop:PregelLoop.after_tick",
        "langgraph.pregel._loop:PregelLoop.put_writes",
        "langgraph.pregel._runner:arun_with_retry",
    ],
    "langgraph-checkpoint": ["langgraph.checkpoint.serde.types:_DeltaSnapshot"],
    "langgraph-sdk": ["langgraph_sdk.runtime:_ExecutionRuntime", "langgraph_sdk.runtime:_ReadRuntime"],
    "langsmith": ["langsmith._runtime_overrides:get_runtime_overrides"],
}
"""The private names without which Treadle cannot even be imported."""
