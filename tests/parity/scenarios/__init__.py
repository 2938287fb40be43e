"""The SDK calls that both servers get. Each function in these modules is a scenario, and yields labelled replies."""

import inspect

from tests.parity.scenarios import project, runs, state

SCENARIOS = {
    name: function
    for module in (runs, state, project)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
}
