"""The process that workers are forked from: `python -m hotloop.measure.server SOCKET PARENT`.

It has NumPy imported and never loads a candidate, so each worker starts clean within milliseconds.
"""

import gc
import os
import resource
import select
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection

from hotloop.measure.runner import Runner
from hotloop.support.lifetime import die_with
from hotloop.support.results import Failure, brief


def serve(control: socket.socket, parent: int) -> None:
    """Two descriptors ask for a new worker; a process id asks to end that worker and report its status."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    gc.freeze()
    server = os.getpid()
    # Forks of the parent can hold the socket open after its death, so the parent is watched as well.
    while os.getppid() == parent:
        if not select.select([control], [], [], 1.0)[0]:
            continue
        message, descriptors, _, _ = socket.recv_fds(control, 64, 2)
        if not message:
            return
        if not descriptors:
            os.kill(int(message), signal.SIGKILL)
            answer = os.waitstatus_to_exitcode(os.waitpid(int(message), 0)[1])
        elif (answer := os.fork()) == 0:
            try:
                control.close()
                die_with(server)
                os.dup2(descriptors[1], 2)
                work(Connection(descriptors[0]))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)
        control.send(str(answer).encode())


def work(connection: Connection) -> None:
    """Takes a job, and from then on calls of its Runner's methods."""
    runner = None
    while True:
        job, method, arguments = connection.recv()
        try:
            runner = runner or Runner(job)
            answer = getattr(runner, method)(*arguments)
        except Exception as error:  # The user's NumPy code can raise anything.
            answer = Failure("out_of_memory" if isinstance(error, MemoryError) else "crash", brief(error))
        connection.send(answer)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
