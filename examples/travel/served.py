"""The agent that `--web` has `treadle serve` load. It has a real model if one is set up, and else the scripted one."""

import os

from examples.travel.assistant import build_agent
from examples.travel.model import PhraseModel

has_model = os.environ.get("DEEPSEEK_API_KEY") or os.environ.get("TREADLE_MODEL")
agent = build_agent(model=None if has_model else PhraseModel())
