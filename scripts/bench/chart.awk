# Draws an SVG from the results of run.sh: recovery beside the peers, and cost beside libfiu.
BEGIN {
    FS = "\t"
    WIDTH = 760; LEFT = 230; LONGEST = 450
    OURS = "#0b62b0"; THEIRS = "#a3abb5"
}

function text(x, baseline, attributes, words) {
    body = body sprintf("<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, baseline, attributes, words)
}

function box(x, top, length_, height, colour) {
    body = body sprintf("<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n",
                        x, top, length_, height, colour)
}

function heading(words) {
    text(16, y += 32, "font-size=\"15\" font-weight=\"bold\"", words)
    y += 14
}

function name(offset, words) {
    text(LEFT - 10, y + offset, "text-anchor=\"end\"", words)
}

function bar(share, height, colour, figure, length_) {
    length_ = share * LONGEST > 1 ? share * LONGEST : 1
    box(LEFT, y, length_, height, colour)
    text(LEFT + length_ + 6, y + height / 2 + 4, "font-size=\"11\"", figure)
    y += height + 1
}

function recovery_bar(who, milliseconds, colour) {
    name(13, who)
    bar(milliseconds / slowest, 18, colour, sprintf("%.0f ms", milliseconds))
    y += 5
}

function cost_bar(percent, colour) {
    bar(percent / dearest, 11, colour, sprintf("%.1f%%", percent))
}

function legend(x, who, colour) {
    box(x, y, 11, 11, colour)
    text(x + 16, y + 10, "", who)
}

$1 == "Recovery, server on this host" {
    peer[++peers] = substr($2, length("against ") + 1)
    peer_ms[peers] = $3
    our_ms = $4
    slowest = $3 > slowest ? $3 : slowest
}

$1 == "Added time, against libfiu's" {
    call[++calls] = $2
    added["libfiu", $2] = $3
    added["default", $2] = $4
    dearest = $3 > dearest ? $3 : dearest
    dearest = $4 > dearest ? $4 : dearest
}

END {
    heading("Mean time from a local server's return to the client's connection")
    recovery_bar("curl with retryshim", our_ms, OURS)
    for (i = 1; i <= peers; i++)
        recovery_bar(peer[i], peer_ms[i], THEIRS)
    heading("Time added to a healthy call")
    legend(LEFT, "retryshim", OURS)
    legend(LEFT + 110, "libfiu, nothing enabled", THEIRS)
    y += 22
    for (i = 1; i <= calls; i++) {
        name(16, call[i])
        cost_bar(added["default", call[i]], OURS)
        cost_bar(added["libfiu", call[i]], THEIRS)
        y += 7
    }
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\"", WIDTH, y + 10
    print " font-family=\"sans-serif\" font-size=\"13\" fill=\"#1c2127\">"
    print "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>"
    print body "</svg>"
}
