// SPDX-License-Identifier: Apache-2.0
// What a test suite does with Testcontainers. It prints what it saw, as JSON.
import { GenericContainer, Network, Wait } from "testcontainers";

const network = await new Network().start();
const web = await new GenericContainer("busybox:latest")
  .withNetwork(network)
  .withNetworkAliases("web")
  .withCopyContentToContainer([{ content: "copied in", target: "/www/index.html" }])
  .withCommand(["httpd", "-f", "-h", "/www"])
  .withExposedPorts(80)
  .withWaitStrategy(Wait.forAll([Wait.forListeningPorts(), Wait.forHttp("/", 80)]))
  .start();
const page = async () => (await fetch(`http://${web.getHost()}:${web.getMappedPort(80)}/`)).text();

const client = await new GenericContainer("busybox:latest")
  .withNetwork(network)
  .withEnvironment({ GREETING: "hello" })
  .withTmpFs({ "/scratch": "rw,size=1m" })
  .withHealthCheck({ test: ["CMD-SHELL", "test -e /scratch/ready"], interval: 100, retries: 100 })
  .withCommand(["sh", "-c", "echo $GREETING is ready; touch /scratch/ready; exec sleep 600"])
  .withWaitStrategy(Wait.forAll([Wait.forLogMessage("hello is ready"), Wait.forHealthCheck()]))
  .start();
const once = await new GenericContainer("busybox:latest")
  .withCommand(["true"])
  .withWaitStrategy(Wait.forOneShotStartup())
  .start();

const { stdout, stderr, exitCode } = await client.exec(["sh", "-c", "wget -qO- web; echo aside >&2; exit 3"]);
const seen = { page: await page(), exec: [stdout, stderr, exitCode] };
await web.restart({ timeout: 0 });
seen.restarted = await page();
const pieces = await (await web.copyArchiveFromContainer("/www/index.html")).toArray();
seen.copiedOut = Buffer.concat(pieces).includes("copied in");

for (const container of [once, client, web]) await container.stop();
await network.stop();
console.log(JSON.stringify(seen));
