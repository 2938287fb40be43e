"""Catalogues as people save them."""

import pytest

from examples.shop import catalogue
from examples.shop.imports.catalogue_csv import read_catalogue, save_catalogue
from examples.shop.imports.files import BadFileError

HEAD = "item_id,name,price\n"


def read(tmp_path, text, saved_as="utf-8", **options):
    (tmp_path / "items.csv").write_bytes(text.encode(saved_as))
    return read_catalogue(tmp_path / "items.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "007,绿茶,1280.5\n",
        "\ufeffPrice (€);NAME ;Item ID\r\n1.280,50 €;绿茶;007\r\n;;\r\n",
        'Price list, spring\n\nsku\tname\tnotes\tprice\n\n007\t 绿茶 \t"a\nb"\t$1,280.50',
        "货号，商品名称，单价（元）\r007，绿茶，￥１２８０．５\r",
        'sep=|\nitem_id|name|price|\n"007"| "绿茶"|1\u00a0280,5元|\n',
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, text):
    [item] = read(tmp_path, text).items
    assert (item.item_id, item.name, str(item.price), item.available) == ("007", "绿茶", "1280.50", True)


@pytest.mark.parametrize(
    ("cells", "mark", "first"),
    [
        (["1,280", "12.50"], None, "1280.00"),
        (["1.280", "12,5"], None, "1280.00"),
        (["1.280", "12.5"], None, "1.28"),
        (["1,280"], ".", "1280.00"),
        (["1,280"], ",", "1.28"),
        (["1,280,000"], None, "1280000.00"),
        (["1.28E+03"], None, "1280.00"),
    ],
)
def test_other_prices_or_an_option_settle_a_separator(tmp_path, cells, mark, first):
    text = HEAD + "".join(f'{number},Tea,"{cell}"\n' for number, cell in enumerate(cells))
    assert str(read(tmp_path, text, decimal_mark=mark).items[0].price) == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + 'A,Tea,"1,280"', "Line 2: price '1,280' could be 1280 or 1.280. .* --decimal-mark"),
        (HEAD + "A,Tea,1,280.50", "Line 2: 'A,Tea,1,280.50' has 4 cells.* Put quotes"),
        (HEAD + "A,Tea,$1\nB,Tea,¥1", r"Line 3: price '¥1' is not in \$"),
        (HEAD + "A,Tea,0.125", "fraction of a cent"),
        (HEAD + 'A,"Two\nlines",-1\n\n,Cup,NaN', "(?s)Line 2: price '-1'.*Line 5: item_id ''.*Line 5: price 'NaN'"),
        (HEAD + "A,Tea,1\nTotal,,1", "Line 3: 'Total, 1' has no name.* totals"),
        (HEAD + "A,Tea,1\nA,Cup,2", "Line 3: item_id 'A' is also on line 2"),
        (HEAD + "6.9E+12,Tea,1", "Format the column as text"),
        (HEAD + 'A,"Tea,1\nB,Cup,2', "Line 2: .* Close each quote"),
        (HEAD + "A,Tea\0,1", "control character"),
        ("item_id,name,price,available\nA,Tea,1,maybe", "Line 2: available 'maybe'"),
        ("item_id,name,price,options\nA,Tea,1,size: S; size: M", "one name for each value"),
        ("item_id,name,price,单价\nA,Tea,1,2", "two columns mean price"),
        ("Title\nitem_id,name\nA,Tea", "Line 2: the header has no column price"),
        (HEAD, "no rows"),
        ("", "No line is a header"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line_value_and_fix(tmp_path, text, message):
    with pytest.raises(BadFileError, match=message):
        read(tmp_path, text)


def test_another_encoding_must_be_named(tmp_path):
    with pytest.raises(BadFileError, match="--encoding gb18030"):
        read(tmp_path, HEAD + "A,绿茶,1", "gb18030")
    assert read(tmp_path, HEAD + "A,绿茶,1", "gb18030", encoding="gb18030").items[0].name == "绿茶"


def test_a_price_list_keeps_the_other_columns_and_past_orders(tmp_path, tables, me):
    with tables.writing() as connection:
        save_catalogue(connection, read(tmp_path, HEAD + "TEA-500,Green tea,55\nTEA-100,Green tea,13"))
        item = catalogue.find(connection, ["TEA-500"])["TEA-500"]

    assert (item.price, item.product_id, item.options, item.available) == (55, "TEA", {"weight": "500 g"}, False)
    assert str(me.order(me.tea).total) == "36.50"
