// Sizes of LLM requests in tokens, as uneven as real ones. These are the quantiles, at each twentieth, of the 8,819
// requests in Microsoft's AzureLLMInferenceTrace_code.csv (Azure/AzurePublicDataset, CC-BY 4.0). Credit: Patel,
// Choukse, Zhang, Shah, Goiri, Maleki and Bianchini, "Splitwise", ISCA 2024.

const QUANTILES = [
  12, 95, 167, 262, 411, 604, 798, 965, 1099, 1281, 1493, 1712, 1937, 2188, 2455, 2774, 3224, 3965, 5223,
  7343, 7841,
];

/** The size that a `share` of the requests stay under. */
function sizeAt(share) {
  const place = share * (QUANTILES.length - 1);
  const [low, high] = QUANTILES.slice(Math.floor(place));
  return Math.round(low + (high - low) * (place % 1));
}

module.exports = { sizeAt };
