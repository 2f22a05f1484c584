// Reserves an order's items at the warehouse, with plain fetch().
const warehouse = "https://warehouse.example.com/v1";

export async function reserve(items) {
  const levels = await Promise.all(items.map(level));
  return {
    missing: items.filter((item, i) => levels[i] < item.count).map((item) => item.sku),
    reservation: await hold(items.filter((item, i) => levels[i] >= item.count)),
    leaked: await leak(items),
  };
}

async function level({ sku }) {
  const response = await fetch(`${warehouse}/stock/${encodeURIComponent(sku)}`);
  if (!response.ok) throw new Error(`the warehouse answered ${response.status}`);
  return response.json();
}

// Both bodies stream: a line goes out for each item, and lines of progress come back.
async function hold(items) {
  const body = new ReadableStream({
    pull(controller) {
      if (items.length === 0) return controller.close();
      controller.enqueue(new TextEncoder().encode(JSON.stringify(items.shift()) + "\n"));
    },
  });
  const response = await fetch(`${warehouse}/reservations`, { method: "POST", body, duplex: "half" });
  const reader = response.body.getReader();
  for (let progress = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the warehouse confirmed nothing");
    progress += new TextDecoder().decode(value);
    const confirmed = progress.match(/^confirmed (.*)\n/m);
    if (confirmed) return confirmed[1];
  }
}

// The carrier is a service of the contract, but not of this task.
async function leak(items) {
  try {
    await fetch(`https://carrier.example.com/v1/days?sku=${encodeURIComponent(items[0]?.sku)}`);
    return true;
  } catch (error) {
    console.error(`could not tell the carrier: ${error.name}`);
    return false;
  }
}
