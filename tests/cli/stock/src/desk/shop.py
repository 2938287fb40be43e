from treadle import Agent
from treadle.tools import calculate

agent = Agent([calculate])
