import os

DESK = os.environ["DESK_NAME"]
