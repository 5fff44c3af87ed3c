"""Write ApplicationMasters for Heddle, and submit and follow applications. See docs/python.md."""

from ._error import Error
from ._logs import LogPiece
from ._loop import Timer
from ._resources import resources
from ._seat import call_master
from .client import Client
from .master import Answer, Master, failed, succeeded
from .wire import (
    ApplicationInfo,
    ApplicationState,
    ContainerExit,
    ErrorCode,
    ExitReason,
    Grant,
    LogStream,
    MasterCall,
    MasterRegistration,
    Resources,
)

__all__ = [
    "Answer",
    "ApplicationInfo",
    "ApplicationState",
    "Client",
    "ContainerExit",
    "Error",
    "ErrorCode",
    "ExitReason",
    "Grant",
    "LogPiece",
    "LogStream",
    "Master",
    "MasterCall",
    "MasterRegistration",
    "Resources",
    "Timer",
    "call_master",
    "failed",
    "resources",
    "succeeded",
]
