// Where to draw a graph's nodes: they repel each other, and edges pull. The same graph lies alike.

const LENGTH = 95;
const ROUNDS = 300;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

/** Give each node an `x` and a `y`, in about the shape of a box `aspect` times as wide as tall. */
export function arrange(nodes, edges, aspect) {
  nodes.forEach((node, at) => {
    const radius = (LENGTH / 2) * Math.sqrt(at + 0.5);
    node.x = radius * Math.cos(at * GOLDEN_ANGLE);
    node.y = radius * Math.sin(at * GOLDEN_ANGLE);
  });
  const springs = edges.filter((edge) => edge.lane === 0 && edge.from !== edge.to);
  for (let round = ROUNDS; round > 0; round--) {
    for (const node of nodes)
      [node.dx, node.dy] = [(-0.6 * node.x) / aspect, -0.6 * node.y * aspect];
    nodes.forEach((node, at) => {
      for (let other = 0; other < at; other++) push(node, nodes[other], repulsion);
    });
    for (const { from, to } of springs) push(from, to, attraction);
    const reach = LENGTH * (round / ROUNDS) ** 2;
    for (const node of nodes) {
      const damping = Math.min(1, reach / (Math.hypot(node.dx, node.dy) || 1));
      node.x += node.dx * damping;
      node.y += node.dy * damping;
    }
  }
}

const repulsion = (distance) => LENGTH ** 2 / distance;
const attraction = (distance) => -(distance ** 2) / LENGTH / 2;

function push(one, other, force) {
  const x = one.x - other.x;
  const y = one.y - other.y;
  const distance = Math.sqrt(x * x + y * y) || 1;
  const share = force(distance) / distance;
  one.dx += x * share;
  one.dy += y * share;
  other.dx -= x * share;
  other.dy -= y * share;
}
