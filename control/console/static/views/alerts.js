import { call } from "../api.js";
import { action } from "../controls.js";
import { h, route } from "../dom.js";
import { count, prose, when } from "../format.js";
import { live } from "../live.js";
import { badge, heading, link, note, panel, table } from "../parts.js";

export function alerts() {
  const test = () => call("SendTestAlert").then(() => "The webhook accepted a test message.");
  const cells = {
    Alert: (it) => [it.page ? link(`#/${it.page}`, it.title) : it.title, h("p", prose(it.detail))],
    State: (it) => it.kind !== "test" && badge(it.state),
    When: (it) => when(it.at),
    Delivery: (it) => [badge(it.delivery), it.error && h("p", trouble(it))],
  };
  const setting = link(route("settings", { filter: "alerts." }), "alerts.webhook");
  return [
    heading("Alerts", action("Send a test", test)),
    live(async () => {
      const sent = await call("GetAlerts");
      return [
        !sent.enabled && note("Alerts are off. Set ", setting, " to be told when something goes wrong."),
        panel("Latest messages", table(sent.alerts, (it) => it.id, cells, "There has been no alert.")),
      ];
    }),
  ];
}

const trouble = (alert) => [
  `After ${count(alert.attempts, "attempt")}: ${alert.error}. `,
  alert.delivery === "waiting" && alert.next_attempt_at && ["The next is ", when(alert.next_attempt_at), "."],
];
