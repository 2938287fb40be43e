"""Writing the number of a list's item. The styles have the names that Word gives them."""

_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}
_CHINESE = ("chineseCounting", "japaneseCounting", "taiwaneseCounting")
_SEQUENCES = {
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "decimalEnclosedCircleChinese": "①②③④⑤⑥⑦⑧⑨⑩",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "chineseLegalSimplified": "壹贰叁肆伍陆柒捌玖拾",
}
_LARGEST = 3999


def write(number: int, style: str) -> str:
    """Return the number in that style, or in digits if the style is unknown or cannot show it."""
    if style == "none":
        return ""
    if not 0 < number <= _LARGEST:
        return str(number)
    if number <= len(_SEQUENCES.get(style, "")):
        return _SEQUENCES[style][number - 1]
    if style.startswith(_CHINESE):
        return _chinese(number)
    if style == "decimalZero":
        return f"{number:02}"
    written = str(number)
    if style.endswith("Roman"):
        written = _roman(number)
    elif style.endswith("Letter"):
        repeats, letter = divmod(number - 1, 26)
        written = chr(ord("A") + letter) * (repeats + 1)
    return written.lower() if style.startswith("lower") else written


def _roman(number: int) -> str:
    written = ""
    for letters, value in _ROMAN.items():
        count, number = divmod(number, value)
        written += letters * count
    return written


def _chinese(number: int) -> str:
    written = ""
    for digit, unit in zip(f"{number:04}", ("千", "百", "十", ""), strict=True):
        if digit != "0":
            written += "零一二三四五六七八九"[int(digit)] + unit
        elif written and not written.endswith("零"):
            written += "零"
    if written.startswith("一十"):
        written = written[1:]
    return written.rstrip("零")
