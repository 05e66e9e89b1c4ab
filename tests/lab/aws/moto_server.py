"""Serves moto. Usage: moto_server.py HOST PORT"""

import sys
from typing import Any

from moto.elb import models
from moto.server import main

_init = models.LoadBalancer.__init__


# The service controller dereferences a classic load balancer's health check, which moto leaves out.
def _init_with_health_check(self: Any, *args: Any, **kwargs: Any) -> None:
    _init(self, *args, **kwargs)
    self.health_check = models.FakeHealthCheck(5, 10, 2, 30, "TCP:80")


if __name__ == "__main__":
    models.LoadBalancer.__init__ = _init_with_health_check
    main(["-H", sys.argv[1], "-p", sys.argv[2]])
