// Grants per second of YARN's real CapacityScheduler, driven by one thread, with no sockets or timers.
//   java -cp 'HADOOP/lib/*' YarnSchedulerRate.java --nodes N --queues Q --apps A --seconds S [--ordering fifo|fair]
// Set JAVA_TOOL_OPTIONS='-Xms4g -Xmx8g -XX:+UseParallelGC'. Use S = 20 for 1,000 nodes and S = 40 for 10,000.
//
// The workload has no randomness. All numbering is from 0; Q is a multiple of 10.
//   Nodes   N of 64 cores and 256 GiB, 40 to a rack.
//   Queues  10 parents; leaf q is under parent q % 10. Siblings have equal guarantees and may borrow the whole
//           cluster. Shares are by dominant resource. No user limits, no preemption. FIFO within a leaf by default,
//           YARN's cheapest order, under which a leaf's first application takes nearly all of its grants.
//   Apps    App a is in leaf a % Q, belongs to user (a % Q + a / Q) % 100, and has no AM container. It always wants
//           1,000,000 more containers, anywhere, of size a % 3 of {1 core 2 GiB, 2 cores 8 GiB, 4 cores 8 GiB}.
//   Step    The next node in turn reports its 8 oldest collected containers finished, and the scheduler fills it
//           (YARN may reserve a remainder for a container that does not fit yet). Then the next ceil(A / N)
//           applications in turn each call allocate, which renews the ask and collects grants, with signed tokens.
//   Phases  fill: N steps from empty. warm: S seconds of steps, for the JIT. steady: S more, the figure to compare.
// A grant counts when the scheduler makes it. "cpu" is the whole process, with GC and JIT; "heartbeat cpu" is only
// the driving thread's time to release and grant. RPC, the state store, launch reports and the RM's node and
// application state machines are left out, so a whole ResourceManager is slower than this.
import java.lang.management.ManagementFactory;
import java.util.*;
import org.apache.hadoop.net.NodeBase;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.event.EventHandler;
import org.apache.hadoop.yarn.server.resourcemanager.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.AllocationExpirationInfo;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.*;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.ContainerUpdates;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.*;
import org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

public class YarnSchedulerRate {
  static final int[][] SIZES = {{1, 2048}, {2, 8192}, {4, 8192}};
  static final String PREFIX = "yarn.scheduler.capacity.";
  static final List<Node> nodes = new ArrayList<>();
  static final Map<NodeId, Node> nodesById = new HashMap<>();
  static final List<ApplicationAttemptId> apps = new ArrayList<>();
  static RMContext context;
  static CapacityScheduler scheduler;
  static int nextNode, nextApp;
  static long heartbeatNanos;

  static class Node extends RMNodeImpl {
    final Deque<ContainerId> running = new ArrayDeque<>();

    Node(String host, String rack) {
      super(NodeId.newInstance(host, 1), YarnSchedulerRate.context, host, 1, 2,
          new NodeBase(host, rack), Resource.newInstance(256 * 1024, 64), "");
    }

    @Override public NodeState getState() { return NodeState.RUNNING; }

    @Override public List<UpdatedContainerInfo> pullContainerUpdates() {
      var finished = new ArrayList<ContainerStatus>();
      while (finished.size() < 8 && !running.isEmpty()) {
        finished.add(ContainerStatus.newInstance(running.remove(), ContainerState.COMPLETE, "", 0));
      }
      return List.of(new UpdatedContainerInfo(List.of(), finished, List.of()));
    }
  }

  static YarnConfiguration configure(int queues, String ordering) {
    var conf = new YarnConfiguration();
    conf.setBoolean(YarnConfiguration.RM_WORK_PRESERVING_RECOVERY_ENABLED, false);
    conf.set(PREFIX + "resource-calculator", DominantResourceCalculator.class.getName());
    for (String setting : List.of("schedule-asynchronously.enable=false", "maximum-applications=100000000",
        "maximum-am-resource-percent=1", "node-locality-delay=-1", "user-limit-factor=-1",
        "per-node-heartbeat.multiple-assignments-enabled=true", "per-node-heartbeat.maximum-container-assignments=-1",
        "per-node-heartbeat.maximum-offswitch-assignments=1000", "root.queues=p0,p1,p2,p3,p4,p5,p6,p7,p8,p9")) {
      conf.set(PREFIX + setting.split("=")[0], setting.split("=")[1]);
    }
    for (int p = 0; p < 10; p++) {
      String parent = PREFIX + "root.p" + p;
      var leaves = new StringJoiner(",");
      for (int q = p; q < queues; q += 10) {
        leaves.add("q" + q);
        conf.setDouble(parent + ".q" + q + ".capacity", 1000.0 / queues);
        conf.set(parent + ".q" + q + ".ordering-policy", ordering);
      }
      conf.set(parent + ".queues", leaves.toString());
      conf.setInt(parent + ".capacity", 10);
    }
    return conf;
  }

  static void startScheduler(YarnConfiguration conf) {
    var rm = new ResourceManager() {
      @Override protected Dispatcher createDispatcher() {
        return new Dispatcher() {
          @Override public EventHandler<Event> getEventHandler() { return event -> {}; }
          @Override public void register(Class<? extends Enum> type, EventHandler handler) {}
        };
      }
    };
    rm.init(conf); // never started, so nothing listens
    context = rm.getRMContext();
    context.getContainerTokenSecretManager().rollMasterKey();
    context.getNMTokenSecretManager().rollMasterKey();
    scheduler = (CapacityScheduler) rm.getResourceScheduler();
    scheduler.start();
  }

  static void addApp(int a, int queues, YarnConfiguration conf) {
    var id = ApplicationId.newInstance(1, a + 1);
    var attemptId = ApplicationAttemptId.newInstance(id, 1);
    String queue = "q" + a % queues, user = "u" + (a % queues + a / queues) % 100;
    var submission =
        ApplicationSubmissionContext.newInstance(id, "", queue, Priority.newInstance(0), null, true, false, 1, null);
    context.getRMApps().put(id,
        new RMAppImpl(id, context, conf, "", user, queue, submission, scheduler, null, 0, "", Set.of(), List.of()) {
          final RMAppAttempt attempt = new RMAppAttemptImpl(
              attemptId, context, YarnSchedulerRate.scheduler, null, submission, conf, List.of(), this);
          @Override public RMAppAttempt getCurrentAppAttempt() { return attempt; }
          @Override public RMAppAttempt getRMAppAttempt(ApplicationAttemptId unused) { return attempt; }
        });
    context.getNMTokenSecretManager().registerApplicationAttempt(attemptId);
    scheduler.handle(new AppAddedSchedulerEvent(id, queue, user));
    scheduler.handle(new AppAttemptAddedSchedulerEvent(attemptId, false));
    apps.add(attemptId);
    allocate(a);
  }

  static void allocate(int a) {
    var size = Resource.newInstance(SIZES[a % 3][1], SIZES[a % 3][0]);
    var ask = ResourceRequest.newInstance(Priority.newInstance(1), ResourceRequest.ANY, size, 1_000_000);
    var reply = scheduler.allocate(apps.get(a), List.of(ask), null, List.of(), null, null, new ContainerUpdates());
    for (Container container : reply.getContainers()) {
      context.getContainerAllocationExpirer().unregister(new AllocationExpirationInfo(container.getId()));
      nodesById.get(container.getNodeId()).running.add(container.getId());
    }
  }

  static void step() {
    long before = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    scheduler.handle(new NodeUpdateSchedulerEvent(nodes.get(nextNode++ % nodes.size())));
    heartbeatNanos += ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - before;
    for (int i = 0; i < apps.size(); i += nodes.size()) allocate(nextApp++ % apps.size());
  }

  static long processNanos() { return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos(); }

  static void phase(String name, long steps, double seconds) {
    var metrics = scheduler.getRootQueueMetrics();
    long granted = metrics.getAggregateAllocatedContainers(), cpu = processNanos(), start = System.nanoTime();
    heartbeatNanos = 0;
    while (steps-- > 0 && System.nanoTime() - start < seconds * 1e9) step();
    double grants = metrics.getAggregateAllocatedContainers() - granted;
    System.out.printf("%-6s %8.0f grants; per second: %.0f wall, %.0f cpu, %.0f heartbeat cpu;"
        + " %d running, %d reserved, %.1f%% of cores%n",
        name, grants, grants * 1e9 / (System.nanoTime() - start), grants * 1e9 / (processNanos() - cpu),
        grants * 1e9 / heartbeatNanos, metrics.getAllocatedContainers(), metrics.getReservedContainers(),
        100.0 * metrics.getAllocatedVirtualCores() / (64 * nodes.size()));
  }

  public static void main(String[] args) {
    var options = new HashMap<>(
        Map.of("--nodes", "1000", "--queues", "100", "--apps", "1000", "--seconds", "20", "--ordering", "fifo"));
    for (int i = 0; i < args.length; i += 2) {
      if (i + 1 == args.length || options.replace(args[i], args[i + 1]) == null) {
        throw new IllegalArgumentException("options and defaults: " + options);
      }
    }
    int queues = Integer.parseInt(options.get("--queues")), seconds = Integer.parseInt(options.get("--seconds"));
    Logger.getRootLogger().setLevel(Level.WARN);
    var conf = configure(queues, options.get("--ordering"));
    startScheduler(conf);
    for (int n = 0; n < Integer.parseInt(options.get("--nodes")); n++) {
      var node = new Node("127.1." + n / 256 + "." + n % 256, "/r" + n / 40); // tokens would look a name up
      nodes.add(node);
      nodesById.put(node.getNodeID(), node);
      scheduler.handle(new NodeAddedSchedulerEvent(node));
    }
    for (int a = 0; a < Integer.parseInt(options.get("--apps")); a++) addApp(a, queues, conf);
    phase("fill", nodes.size(), Double.POSITIVE_INFINITY);
    phase("warm", Long.MAX_VALUE, seconds);
    phase("steady", Long.MAX_VALUE, seconds);
    System.exit(0);
  }
}
