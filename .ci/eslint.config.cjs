// CommonJS, so that NODE_PATH finds the package under target/.
module.exports = [require("@eslint/js").configs.recommended];
