/* Opens three data files, with a failing connect before each. Exits 0 if they got 0, 1 and 2. */
#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

static void fail_to_connect(void)
{
    struct sockaddr_in address = {AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        _exit(2);
    close(fd);
}

int main(void)
{
    for (int fd = 0; fd < 3; fd++) {
        fail_to_connect();
        if (open("data", O_WRONLY | O_CREAT, 0644) != fd)
            return 1;
    }
    fail_to_connect();
    return 0;
}
