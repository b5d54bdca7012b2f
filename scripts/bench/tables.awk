# Prints the results of run.sh as aligned Markdown tables, or with -v summary=1 counts the misses.
BEGIN { FS = "\t" }

function holds(ratio, target) {
    return target ~ /^>=/ ? ratio >= substr(target, 3) + 0 : ratio <= target + 0
}

function goal(target) {
    return target == "" ? "" : target ~ /^>=/ ? ">= " substr(target, 3) : "<= " target
}

function amount(value, unit) {
    return sprintf(value >= 100 ? "%.0f %s" : value >= 10 ? "%.1f %s" : "%.2f %s", value, unit)
}

function put(row, heading, text) {
    if (!(heading in place))
        cell[0, place[heading] = ++columns] = heading
    cell[row, place[heading]] = text
}

function print_row(row, column, line) {
    line = "|"
    for (column = 1; column <= columns; column++)
        line = line sprintf(" %" (column == 1 ? "-" : "") width[column] "s |", cell[row, column])
    print line
}

function print_table(row, column) {
    for (column = 1; column <= columns; column++) {
        width[column] = 3
        for (row = 0; row <= rows; row++)
            if (length(cell[row, column]) > width[column])
                width[column] = length(cell[row, column])
        cell["rule", column] = sprintf("%" width[column] "s", column == 1 ? "" : ":")
        gsub(/ /, "-", cell["rule", column])
    }
    printf "\n### %s\n\n", title
    print_row(0)
    print_row("rule")
    for (row = 1; row <= rows; row++)
        print_row(row)
}

function begin_table(name) {
    if (rows > 0)
        print_table()
    title = name
    rows = columns = 0
    split("", cell)
    split("", place)
    split("", row_named)
}

function add_to_grid() {
    if (!($2 in row_named))
        put(row_named[$2] = ++rows, "", $2)
    put(row_named[$2], $9, sprintf(is_missed ? "**%.3f**" : "%.3f", $5))
}

function add_row() {
    put(++rows, "", $2)
    put(rows, "baseline", amount($3, $8))
    put(rows, "measured", amount($4, $8))
    put(rows, "ratio", sprintf("%.3f", $5))
    if ($7 != "")
        put(rows, "+syscalls", $7)
    if ($6 != "") {
        put(rows, "target", goal($6))
        put(rows, "holds", is_missed ? "**no**" : "yes")
    }
}

{
    is_missed = $6 != "" && !holds($5, $6)
    targets += $6 != ""
    misses += is_missed
}
summary { next }
$1 != title { begin_table($1) }
$9 != "" { add_to_grid() }
$9 == "" { add_row() }

END {
    if (summary)
        printf "\n%d of %d targets hold.\n", targets - misses, targets
    else
        print_table()
}
