import net from "node:net";

// The default from Node 20 on. Before that, Node tried only a name's first address.
net.setDefaultAutoSelectFamily(true);

const response = await fetch(process.env.URL);
console.log(await response.text());
