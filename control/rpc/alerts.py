"""Admin's calls for alerts."""

from control.alerts.alerter import Alerter
from control.rpc.interceptor import Context
from protos import alerts_pb2 as pb


class AlertCalls:
    _alerter: Alerter

    async def GetAlerts(self, request: pb.GetAlertsRequest, context: Context) -> pb.Alerts:
        return await self._alerter.recent()

    async def SendTestAlert(self, request: pb.SendTestAlertRequest, context: Context) -> pb.Alert:
        return await self._alerter.send_test()
