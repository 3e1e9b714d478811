export { resetAll, useMemory } from './testing.js';
