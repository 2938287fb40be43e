from examples.courses import tour


def test_the_tour_shows_each_feature(database, capsys):
    tour(database)

    shown = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert "scripted" in shown[0]
    assert {
        "find_courses, error: level is beginner or advanced, and limit is from 1 to 5.",
        "Checked PY3 (3/3)",
        "find_courses, success: PY1: Python basics 入门",
        "course_length, error: There is no course PY9. The codes are PY1, PY2, PY3.",
        "[from the tool] PY1 takes 6 weeks.",
        "show_plan, success: Goal: automate reports. Shortlist: ['PY1'].",
        "show_plan, success: Goal: automate reports. Shortlist: [].",
    } <= set(shown)
