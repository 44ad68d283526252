# dynalite has no image of its own, so this one has it from the lock file that "make test" uses too.
FROM node:22.14.0-bookworm-slim
WORKDIR /dynalite
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
