import { Alert, AppBar, Button, Card, CardContent, Chip, CssBaseline, Grow, Rating, Stack, Tab, Tabs, TextField, Typography } from "@mui/material";
import { createRoot } from "react-dom/client";
import { app, products } from "../shop.js";

const items = await products(4);
createRoot(app).render(
  <>
    <CssBaseline />
    <AppBar position="static"><Typography variant="h5">The shop</Typography></AppBar>
    <Tabs value={0}><Tab label="New" /><Tab label="Sale" /></Tabs>
    <Alert severity="info">Free delivery this week</Alert>
    <Stack direction="row" spacing={2} sx={{ p: 2 }}>
      {items.map((it) => (
        <Grow in timeout={900} key={it.url}>
          <Card><CardContent>
            <Typography variant="h6">{it.name}</Typography>
            <Typography color="text.secondary">{it.blurb} <Chip label={it.price} /> each</Typography>
            <Rating value={4} readOnly /><Button href={it.url} variant="contained">Buy</Button>
          </CardContent></Card>
        </Grow>
      ))}
    </Stack>
    <TextField label="Postcode" defaultValue="AB1" />
  </>,
);
