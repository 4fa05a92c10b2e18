// Preloaded into adbd, which would listen on every address and on vsock, which a network namespace may not confine.
#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int family, int type, int protocol) {
    if (family == AF_INET6) family = AF_INET;  // bind() gives it an IPv4 address
    if (family == AF_INET || family == AF_UNIX) return syscall(SYS_socket, family, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}

int bind(int descriptor, const struct sockaddr* address, socklen_t length) {
    if (address->sa_family == AF_UNIX) return syscall(SYS_bind, descriptor, address, length);
    // The port is at the same place in an IPv6 address.
    const struct sockaddr_in loopback = {
        .sin_family = AF_INET,
        .sin_port = ((const struct sockaddr_in*)address)->sin_port,
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    return syscall(SYS_bind, descriptor, &loopback, sizeof loopback);
}
