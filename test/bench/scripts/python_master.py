"""Runs /bin/true in as many containers as its argument says, and prints how long that took."""

import json
import sys
import time

import heddle

COUNT = int(sys.argv[1])


class Churn(heddle.Master):
    def on_registered(self, registration: heddle.MasterRegistration) -> None:
        self.ended: set[str] = set()
        self.start, self.cpu_start = time.perf_counter(), time.process_time()
        self.ask(heddle.resources(cpus=0.1, memory="64M"), COUNT)

    def on_granted(self, grant: heddle.Grant) -> None:
        self.launch(grant, ["/bin/true"])

    def on_exit(self, exit: heddle.ContainerExit) -> None:
        if not heddle.succeeded(exit):
            return self.fail(f"{exit.container_id} {exit.message}")
        self.ended.add(exit.container_id)
        self.progress(len(self.ended) / COUNT)
        if len(self.ended) == COUNT:
            seconds, cpu_seconds = time.perf_counter() - self.start, time.process_time() - self.cpu_start
            print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds}), flush=True)
            self.succeed()


sys.exit(Churn().run())
