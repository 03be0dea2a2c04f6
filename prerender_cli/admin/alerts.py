"""The `alerts` commands, which list the messages to the webhook and send a test."""

from typer import Typer

from prerender_cli.admin.command import AdminClient, admin_command
from prerender_cli.display import table, when
from protos import alerts_pb2 as pb

alerts = Typer(help="See what was sent to the webhook, and test it.", no_args_is_help=True)


@alerts.command("list")
@admin_command
def list_alerts(admin: AdminClient) -> None:
    """List the latest alerts, and whether each was delivered."""
    answer = admin.call(admin.stub.GetAlerts, pb.GetAlertsRequest())
    rows = (
        (when(it.at), it.delivery, it.title + (f" [{it.error}]" if it.error else ""))
        for it in answer.alerts
    )
    admin.show(
        answer,
        table(["When", "Delivery", "Alert"], rows) or "There has been no alert.",
        None if answer.enabled else "Alerts are off; set alerts.webhook.",
    )


@alerts.command("test")
@admin_command
def send_test(admin: AdminClient) -> None:
    """Send a test message to the webhook, and fail unless it is accepted."""
    answer = admin.call(admin.stub.SendTestAlert, pb.SendTestAlertRequest())
    admin.show(answer, "The webhook accepted a test message.")
