#include "policy/base/glob.h"

#include "tests/unit/fixture.h"

#include <fnmatch.h>

static void add_pieces(struct text *to, struct random *random, const char *const *pieces, int count)
{
    for (int64_t left = random_between(random, 0, 5); left > 0; left--)
        text_add(to, pieces[random_between(random, 0, count - 1)]);
}

TEST(glob_agrees_with_fnmatch_in_the_c_locale)
{
    static const char *const elements[] = {
        "a",     "b",    "1",     ".",     "*",       "*",    "*",    "?",
        "[ab]",  "[!a]", "[^.b]", "[a-c]", "[0-9.-]", "[]a]", "[!]]", "[c-a]",
        "[\\]]", "\\*",  "\\a",   "]",     "-",       "[[a]", "\xc3", "[[:digit:]a]",
    };
    static const char *const bytes[] = {"a", "a", "b", "c", "1", ".", "-", "]", "[", "*", "\xc3"};
    struct random random = {.seed = PROPERTY_SEED};
    int matches = 0;
    for (int i = 0; i < 100 * PROPERTY_CASES; i++) {
        char glob[80], string[8];
        add_pieces((struct text[]){text_in(glob, sizeof glob)}, &random, elements,
                   COUNT_OF(elements));
        add_pieces((struct text[]){text_in(string, sizeof string)}, &random, bytes,
                   COUNT_OF(bytes));
        bool is_match = glob_matches(glob, string);
        if (is_match != (fnmatch(glob, string, 0) == 0))
            FAIL("%s on %s gives %d", glob, string, is_match);
        matches += is_match;
    }
    EXPECT(matches > PROPERTY_CASES);
}

TEST(glob_classes_hold_what_fnmatch_says)
{
    static const char *const names[] = {"alnum", "alpha", "blank", "cntrl", "digit", "graph",
                                        "lower", "print", "punct", "space", "upper", "xdigit"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *glob = text("[[:%s:]]", names[i]);
        in_case(glob);
        for (char string[2] = {1}; string[0]; string[0] = (char)(string[0] + 1))
            EXPECT_EQ(glob_matches(glob, string), fnmatch(glob, string, 0) == 0);
    }
}

TEST(unclosed_bracket_stands_for_itself)
{
    EXPECT(glob_matches("db[1", "db[1") && !glob_matches("db[1", "db1"));
    EXPECT(glob_matches("[!", "[!") && glob_matches("[a-", "[a-") && glob_matches("[]", "[]"));
}

TEST(many_stars_do_not_take_exponential_time)
{
    EXPECT(!glob_matches("*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*0*1", text("%0255d", 0)));
}
