"""Writing an Office equation on one line, as a programmer would type it."""

from xml.etree.ElementTree import Element

from treadle.knowledge.reading.inline import GAP, grouped, tidy
from treadle.knowledge.reading.office.package import attribute

_FORMS = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup} {e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "func": "{fName} {e}",
}
_TERMS = ("num", "den", "e", "sub", "sup", "lim", "fName", "deg")


def write(element: Element) -> str:
    tag = element.tag
    if tag == "t":
        return element.text or ""
    if tag in ("del", "moveFrom") or tag.endswith("Pr"):
        return ""
    if tag == "d":
        opening = _character(element, "dPr/begChr", "(")
        between = _character(element, "dPr/sepChr", "|")
        closing = _character(element, "dPr/endChr", ")")
        return opening + between.join(map(write, element.findall("e"))) + closing
    if tag == "m":
        rows = [", ".join(map(write, row.findall("e"))) for row in element.findall("mr")]
        return f"[{'; '.join(rows)}]"
    if tag in ("eqArr", "oMathPara"):
        return "; ".join(filter(None, map(write, element)))
    if tag not in (*_FORMS, "rad", "nary"):
        return "".join(map(write, element))

    terms = dict.fromkeys(_TERMS, "") | {child.tag: grouped(tidy(write(child))) for child in element}
    if tag == "rad":
        form = "{e}^(1/{deg})" if terms["deg"] else "√{e}"
    elif tag == "nary":
        terms["sign"] = _character(element, "naryPr/chr", "∫")
        form = "{sign}"
        if terms["sub"]:
            form += "_{sub}"
        if terms["sup"]:
            form += "^{sup}"
        form += " {e}"
    else:
        form = _FORMS[tag]
    return GAP + form.format_map(terms) + GAP


def _character(element: Element, path: str, usual: str) -> str:
    found = attribute(element, path)
    return usual if found is None else found
