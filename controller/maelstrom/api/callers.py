"""Asks the kernel which local user is at the other end of a connection."""

import socket
import struct

# From sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ESTABLISHED, _ALL_STATES, _NO_COOKIE = 1, 0xFFFFFFFF, b"\xff" * 8
_HEADER = struct.Struct("=IHH8x")
_ENDS = struct.Struct("!HH16s16s")
_QUERY = struct.Struct("=BB2xI36s4x8s")
# The state, the user and the inode.
_ANSWER = struct.Struct("=xB2x48x12xII")
_CREDENTIALS = struct.Struct("=iII")


def _tcp_owner(connection: socket.socket) -> int | None:
    family, far, near = connection.family, connection.getpeername(), connection.getsockname()
    addresses = (socket.inet_pton(family, end[0].partition("%")[0]) for end in (far, near))
    ends = _ENDS.pack(far[1], near[1], *addresses)
    query = _QUERY.pack(family, socket.IPPROTO_TCP, _ALL_STATES, ends, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.sendto(header + query, (0, 0))
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A socket that its process has closed reads as root's, and a listener answers for its port.
    if state != _ESTABLISHED or not inode:
        return None
    # Checked last: had our connection ended, another's could have had the same ports by now.
    ours = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
    return int(uid) if ours == _ESTABLISHED else None


def owner(connection: socket.socket) -> int | None:
    """None for another machine's connection, and wherever there is doubt."""
    try:
        if connection.family != socket.AF_UNIX:
            return _tcp_owner(connection)
        found = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return int(_CREDENTIALS.unpack(found)[1])
    except OSError:
        return None
