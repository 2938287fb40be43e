"""A course-finder that tours the tool API. The model is scripted, so it needs no key: python -m examples.courses"""

import operator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from langchain_core.tools import StructuredTool, ToolException
from langgraph.types import Command
from pydantic import Field

from treadle import Agent, AgentState, Context, ToolRuntime, tool
from treadle.events import Call, End, Progress, Result
from treadle.testing import ScriptedModel, call, temporary_database

Level = Literal["beginner", "advanced"]


class Course(NamedTuple):
    title: str
    level: Level
    campus: str
    weeks: int


COURSES = {
    "PY1": Course("Python basics 入门", "beginner", "north", 6),
    "PY2": Course("Python concurrency 并发", "advanced", "north", 8),
    "PY3": Course("Python for data 数据分析", "beginner", "south", 10),
}


@dataclass
class Student(Context):
    """The application supplies the context. The model can neither see nor change it."""

    campus: str = "north"


class Planning(AgentState):
    shortlist: Annotated[list[str], operator.add]


Runtime = ToolRuntime[Student, Planning]


@tool(parse_docstring=True, handle_validation_error="level is beginner or advanced, and limit is from 1 to 5.")
def find_courses(topic: str, level: Level, runtime: Runtime, limit: Annotated[int, Field(ge=1, le=5)] = 3) -> str:
    """Find courses on the student's campus.

    Args:
        topic: A word of the title, in Chinese or English.
        level: How much the student knows already.
        limit: The most courses to list.
    """
    found = []
    for done, (code, course) in enumerate(COURSES.items(), start=1):
        runtime.stream_writer({"message": f"Checked {code}", "done": done, "total": len(COURSES)})
        if topic.lower() in course.title.lower() and (course.level, course.campus) == (level, runtime.context.campus):
            found.append(f"{code}: {course.title}")
    return "\n".join(found[:limit]) or "No course matches."


def look_up(code: str) -> Course:
    if code not in COURSES:
        raise ToolException(f"There is no course {code}.")
    return COURSES[code]


def length_of(code: str) -> str:
    return f"{code} takes {look_up(code).weeks} weeks."


# A plain LangChain tool works as it is. With return_direct, its result is the answer, unless it fails.
course_length = StructuredTool.from_function(
    length_of,
    name="course_length",
    description="Say how long a course takes.",
    return_direct=True,
    handle_tool_error=lambda error: f"{error} The codes are {', '.join(COURSES)}.",
)


@tool
def shortlist(code: str) -> Command[Any]:
    """Put a course on this conversation's shortlist."""
    look_up(code)
    return Command(update={"shortlist": [code]})


@tool
def set_goal(goal: str, runtime: Runtime) -> str:
    """Remember what the student wants to learn, for later conversations."""
    assert runtime.store  # LangGraph's type allows None, but a Treadle agent always has one
    runtime.store.put(("courses",), "goal", {"text": goal})
    return "Saved."


@tool
def show_plan(runtime: Runtime) -> str:
    """Show the student's goal and this conversation's shortlist."""
    assert runtime.store
    goal = runtime.store.get(("courses",), "goal")
    return f"Goal: {goal.value['text'] if goal else 'none'}. Shortlist: {runtime.state['shortlist']}."


# Each scene: the thread, what the student says, and the replies that the model is scripted to give.
SCENES: list[tuple[str, str, list[Any]]] = [
    ("monday", "我想学 Python。", [
        call("find_courses", topic="Python", level="easy", limit=50),
        call("find_courses", topic="Python", level="beginner"),
        "北校区有 PY1。",
    ]),
    ("monday", "How long is it?", [call("course_length", code="PY9"), call("course_length", code="PY1")]),
    ("monday", "Shortlist it. I want to automate reports.", [
        [call("shortlist", code="PY1"), call("set_goal", goal="automate reports")],
        call("show_plan"),
        "Both are noted.",
    ]),
    ("friday", "What is my plan?", [call("show_plan"), "The goal is yours to keep; a shortlist stays in its thread."]),
]  # fmt: skip


def tour(database: str) -> None:
    print("The model's calls and replies are scripted. The tools, the graph and PostgreSQL are real.")
    tools = [find_courses, course_length, shortlist, set_goal, show_plan]
    with (
        ScriptedModel(reply for _, _, replies in SCENES for reply in replies) as model,
        Agent(tools, model=model, database=database, state_schema=Planning, context_schema=Student) as agent,
    ):
        for thread_id, message, _ in SCENES:
            print(f"\nStudent, in the thread {thread_id}: {message}")
            for event in agent.thread(thread_id, context=Student("student", campus="north")).stream(message):
                match event:
                    case Call(name=name, args=args):
                        print(f"  [scripted] {name} {args}")
                    case Progress():
                        print(f"    {event.message} ({event.done}/{event.total})")
                    case Result(name=name, message=result):
                        print(f"    {name}, {result.status}: {result.text}")
                    case End(turn):
                        print("[from the tool]" if turn.messages[-1].type == "tool" else "[scripted]", turn.text)


if __name__ == "__main__":
    with temporary_database() as url:
        tour(url)
