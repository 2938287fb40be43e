from benchmarks.serving.track import track
from treadle import Agent

agent = Agent([track], system_prompt="Be brief.")
