import { readFileSync } from "node:fs";
import { env } from "node:process";
import { connect } from "veilml";

const client = await connect(env.VEILML_SERVER, { ca: readFileSync(env.VEILML_CA_FILE) });
await client.login("bob", env.VEILML_PASSWORD);
const classifier = await client.classifier("iris.token");
const flower = { sepallength: 5.1, sepalwidth: 3.5, petallength: 1.4, petalwidth: 0.2 };
console.log(await classifier.predict([flower])); // [ 'Iris-setosa' ]
client.close();
