/* Error names, and the lists that `on` takes. */
#include "tests/unit/fixture.h"

#include <netdb.h>

TEST(every_errno_of_a_socket_has_its_name)
{
    for (int error = ENOTSOCK, parsed; error <= EINPROGRESS; error++) {
        EXPECT(error_parse(span_of(error_name(error)), &parsed));
        EXPECT_EQ(parsed, error);
    }
    EXPECT_TEXT(error_name(ECONNREFUSED), "ECONNREFUSED");
    EXPECT_TEXT(error_name(EAI_NONAME), "EAI_NONAME");
    EXPECT_TEXT(error_name(EWOULDBLOCK), "EAGAIN");
    EXPECT_TEXT(error_name(0), "");
    EXPECT_TEXT(error_name(9999), "EUNKNOWN");
}

static struct error_set edited(struct error_set set, const char *list)
{
    struct error_edit edit;
    in_case(list);
    EXPECT(error_edit_parse(span_of(list), &edit));
    error_edit_apply(&edit, &set);
    return set;
}

static const int watched[] = {ECONNREFUSED, ETIMEDOUT, EACCES, EAI_AGAIN, EAI_NONAME};

static const char *members(struct error_set set)
{
    struct text *names = SCRATCH;
    for (int i = 0; i < COUNT_OF(watched); i++)
        if (error_set_has(&set, watched[i]))
            text_printf(names, "%s%s", names->length ? " " : "", error_name(watched[i]));
    return text("%s", names->string);
}

static struct error_set usual_set(void)
{
    return edited((struct error_set){0}, "ECONNREFUSED,ETIMEDOUT,EAI_AGAIN");
}

TEST(list_replaces_only_the_classes_that_it_names)
{
    EXPECT_TEXT(members(edited(usual_set(), "EACCES")), "EACCES EAI_AGAIN");
    EXPECT_TEXT(members(edited(usual_set(), "EAI_NONAME")), "ECONNREFUSED ETIMEDOUT EAI_NONAME");
    EXPECT_TEXT(members(edited(usual_set(), "eacces , eai_noname")), "EACCES EAI_NONAME");
}

TEST(signed_items_edit_the_list)
{
    EXPECT_TEXT(members(edited(usual_set(), "+EAI_NONAME,-ETIMEDOUT")),
                "ECONNREFUSED EAI_AGAIN EAI_NONAME");
    EXPECT_TEXT(members(edited(usual_set(), "any,-EACCES")),
                "ECONNREFUSED ETIMEDOUT EAI_AGAIN EAI_NONAME");
    EXPECT_TEXT(members(edited(usual_set(), "-ETIMEDOUT,+ETIMEDOUT")), members(usual_set()));
}

TEST(error_outside_the_known_range_is_in_no_set)
{
    struct error_set all = edited(usual_set(), "any");
    EXPECT(!error_set_has(&all, ERROR_HIGHEST + 1) && !error_set_has(&all, ERROR_LOWEST - 1));
}

static const char *random_list(struct random *random)
{
    static const char *const signs[] = {"", "+", "-"};
    struct text *list = SCRATCH;
    text_add(list, random_between(random, 0, 5) == 0 ? "any" : "+EIO");
    for (int64_t left = random_between(random, 0, 5); left > 0; left--) {
        const char *sign = signs[random_between(random, 0, 2)];
        int error = watched[random_between(random, 0, COUNT_OF(watched) - 1)];
        text_printf(list, ",%s%s", sign, error_name(error));
    }
    return text("%s", list->string);
}

TEST(printed_edit_has_the_same_effect)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < PROPERTY_CASES / 10; i++) {
        const char *list = random_list(&random);
        struct policy policy;
        EXPECT(error_edit_parse(span_of(list), &policy.on));
        const char *printed = value_text(&policy_keys[KEY_ON], &policy);
        EXPECT_TEXT(members(edited(usual_set(), printed)), members(edited(usual_set(), list)));
    }
}
